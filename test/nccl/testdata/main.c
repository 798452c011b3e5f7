// Usage: driver PLUGIN VERSION RANK SCENARIO [ARGUMENT...]. It prints "ok" if every check held.
#include "driver.h"

int rank, version;
const char *plugin;

int main(int count, char **arguments) {
  CHECK(count >= 5);
  setvbuf(stdout, NULL, _IOLBF, 0);
  plugin = arguments[1];
  version = atoi(arguments[2]);
  rank = atoi(arguments[3]);
  load_plugin();
  const char *scenario = arguments[4];
  if (strcmp(scenario, "calls") == 0) calls();
  else if (strcmp(scenario, "churn") == 0) churn();
  else if (strcmp(scenario, "hasty") == 0 && count == 6) hasty(atoi(arguments[5]));
  else if (strcmp(scenario, "stream") == 0 && count == 9) stream(arguments + 5);
  else CHECK(!"a scenario");
  puts("ok");
}
