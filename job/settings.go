package job

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/weft-fabric/weft/fabric"
	"github.com/weft-fabric/weft/internal/setting"
)

// settingTable is the one source of parsing, of [Settings] and of the table in
// docs/configuration.md.
var settingTable = setting.Table[Config]{
	{
		Field: "JoinTimeout", Variables: []string{"WEFT_JOIN_TIMEOUT"}, Kind: setting.Duration(100 * time.Millisecond), Fallback: "2m",
		Help: "How long a rank waits for the others to arrive.",
	},
	{
		Field: "Rendezvous", Variables: []string{"WEFT_RENDEZVOUS"}, Kind: setting.Text("host:port"), Unset: "the launcher's way",
		Help: "Where rank 0 listens for the others, in place of a launcher's server. It needs WEFT_KEY.",
	},
	{
		Field: "Rank", Variables: []string{"WEFT_RANK"}, Kind: setting.KindOf("integer", setting.Optional(parseDecimal), nil), Unset: "from the launcher",
		Help: "This process's rank at a rendezvous, counted from 0.",
	},
	{
		Field: "Size", Variables: []string{"WEFT_SIZE"}, Kind: setting.KindOf("integer", parseDecimal, isSize), Unset: "from the launcher",
		Help: "The number of ranks at a rendezvous. 1 makes a job of one under any launcher.",
	},
	{
		Field: "PMIxLibrary", Variables: []string{"WEFT_PMIX_LIBRARY"}, Kind: setting.Text("file"), Unset: "libpmix.so.2",
		Help: "The library to load under a launcher that serves PMIx, such as Open MPI's mpirun.",
	},
	{
		Field: "NameDir", Variables: []string{"WEFT_NAME_DIR"}, Kind: setting.Text("directory"), Unset: "private to the user",
		Help: "Where jobs publish names. Jobs on several hosts need one on a shared file system.",
	},
}

// Settings lists the environment variables that [Join] reads besides those of
// [fabric.Settings], with their values in this process.
func Settings() []fabric.Setting {
	var settings []fabric.Setting
	for _, row := range settingTable {
		settings = append(settings, fabric.Setting(row.Describe(os.Getenv)))
	}
	return settings
}

// CheckSettings reports each of those variables whose value makes no sense.
func CheckSettings() error {
	_, err := settingTable.Fill(new(Config), os.Getenv)
	return err
}

// parseDecimal reads 010 as ten, since ranks are often cut from host names such as node010.
func parseDecimal(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("not a whole number; write one in decimal digits")
	}
	return int(n), nil
}

func isSize(n int) error {
	if n < 1 {
		return errors.New("too few; a job has at least 1 rank")
	}
	return nil
}
