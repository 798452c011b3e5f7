package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// spell writes a type without the names of parameters, which are free to change.
func (l *listing) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		var args []string
		for arg := range t.TypeArgs().Types() {
			args = append(args, l.spell(arg))
		}
		return l.name(t.Origin()) + bracketed(args)
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", l.spell(t.Key()), l.spell(t.Elem()))
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	default:
		return types.TypeString(t, (*types.Package).Name)
	}
}

func (l *listing) name(t *types.Named) string {
	name := t.Obj()
	if alias, ok := l.aliases[name]; ok {
		name = alias
	} else if hidden(name) && !slices.Contains(l.exposed, t) {
		l.exposed = append(l.exposed, t)
	}
	if name.Pkg() == nil || name.Pkg() == l.pkg {
		return name.Name()
	}
	return name.Pkg().Name() + "." + name.Name()
}

func (l *listing) signature(t *types.Signature) string {
	params, results := l.tuple(t.Params()), l.tuple(t.Results())
	if last := len(params) - 1; t.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := l.typeParams(t.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (l *listing) tuple(t *types.Tuple) (spelt []string) {
	for v := range t.Variables() {
		spelt = append(spelt, l.spell(v.Type()))
	}
	return spelt
}

func (l *listing) typeParams(params *types.TypeParamList) string {
	var spelt []string
	for param := range params.TypeParams() {
		spelt = append(spelt, param.Obj().Name()+" "+l.spell(param.Constraint()))
	}
	return bracketed(spelt)
}

func bracketed(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}
