package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

type listing struct {
	lines []string
	pkg   *types.Package // the one being listed

	// An internal type goes by its public alias, so that it is free to move.
	aliases map[*types.TypeName]*types.TypeName

	// One that users can reach and has no alias is part of the API all the same.
	exposed []*types.Named
}

// list returns the packages' facts in order.
func list(packages []*types.Package) []string {
	l := listing{aliases: map[*types.TypeName]*types.TypeName{}}
	for _, pkg := range packages {
		for _, object := range exports(pkg) {
			alias, isType := object.(*types.TypeName)
			if named, ok := types.Unalias(object.Type()).(*types.Named); isType && ok && hidden(named.Obj()) {
				l.aliases[named.Obj()] = alias
			}
		}
	}
	for _, l.pkg = range packages {
		for _, object := range exports(l.pkg) {
			l.object(object)
		}
		for i := 0; i < len(l.exposed); i++ { // it grows meanwhile
			l.definition(l.exposed[i])
		}
		l.exposed = nil
	}
	slices.Sort(l.lines)
	return slices.Compact(l.lines)
}

func exports(pkg *types.Package) (objects []types.Object) {
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			objects = append(objects, object)
		}
	}
	return objects
}

func hidden(name *types.TypeName) bool {
	return name.Pkg() != nil && (!name.Exported() || strings.Contains(name.Pkg().Path()+"/", "/internal/"))
}

func (l *listing) add(format string, args ...any) {
	path := strings.TrimPrefix(l.pkg.Path(), "github.com/weft-fabric/weft/")
	l.lines = append(l.lines, path+": "+fmt.Sprintf(format, args...))
}

func (l *listing) object(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		l.add("const %s %s = %s", object.Name(), l.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.add("var %s %s", object.Name(), l.spell(object.Type()))
	case *types.Func:
		l.add("func %s%s", object.Name(), l.signature(object.Signature()))
	case *types.TypeName:
		named, ok := types.Unalias(object.Type()).(*types.Named)
		if ok && (named.Obj() == object || l.aliases[named.Obj()] == object) {
			l.definition(named)
		} else {
			l.add("type %s = %s", object.Name(), l.spell(object.Type()))
		}
	}
}

func (l *listing) definition(t *types.Named) {
	name := l.spell(t)
	heading := "type " + name + l.typeParams(t.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		l.add("%s struct", heading)
		if types.Comparable(t) {
			l.add("type %s is comparable", name)
		}
		l.fields(name, underlying, nil)
	case *types.Interface:
		l.add("%s interface", heading)
		l.demands(name, underlying)
	default:
		l.add("%s %s", heading, l.spell(underlying))
	}
	ofValue := types.NewMethodSet(t)
	l.methods(name, ofValue, new(types.MethodSet))
	l.methods("*"+name, types.NewMethodSet(types.NewPointer(t)), ofValue)
}

// fields includes those that an unexported embedded struct promotes.
func (l *listing) fields(name string, t *types.Struct, within []*types.Struct) {
	for field := range t.Fields() {
		target := field.Type()
		if pointer, ok := target.(*types.Pointer); ok {
			target = pointer.Elem()
		}
		switch inner, isStruct := target.Underlying().(*types.Struct); {
		case field.Exported() && field.Embedded():
			l.add("field %s embeds %s", name, l.spell(field.Type()))
		case field.Exported():
			l.add("field %s.%s %s", name, field.Name(), l.spell(field.Type()))
		case field.Embedded() && isStruct && !slices.Contains(within, inner):
			l.fields(name, inner, append(within, inner))
		}
	}
}

// demands puts an interface's methods on one line, since one more would break
// every implementation. With an unexported method, users can have none.
func (l *listing) demands(name string, t *types.Interface) {
	var methods []string
	for method := range t.Methods() {
		if !method.Exported() {
			return
		}
		methods = append(methods, method.Name())
	}
	if !t.IsMethodSet() {
		methods = append(methods, l.spell(t))
	}
	l.add("type %s needs only { %s }", name, strings.Join(methods, ", "))
}

func (l *listing) methods(receiver string, set, except *types.MethodSet) {
	for selection := range set.Methods() {
		if method := selection.Obj().(*types.Func); method.Exported() && except.Lookup(nil, method.Name()) == nil {
			l.add("method (%s) %s%s", receiver, method.Name(), l.signature(method.Signature()))
		}
	}
}
