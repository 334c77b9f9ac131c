package api

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// unpromised are the top-level packages that are no libraries. Only this module can use them.
var unpromised = []string{"queues", "mcast"}

func TestLibrariesShowNothingInternal(t *testing.T) {
	files, err := filepath.Glob("../../../*/*.go")
	if err != nil {
		t.Fatal(err)
	}
	checked := map[string]bool{}
	for _, name := range files {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		if pkg := file.Name.Name; strings.HasSuffix(name, "_test.go") || pkg == "main" || slices.Contains(unpromised, pkg) {
			continue
		}
		checked[file.Name.Name] = true
		for _, leak := range leaks(file) {
			t.Errorf("%s: go doc shows %s.%s", positions.Position(leak.Pos()), leak.X, leak.Sel)
		}
	}
	for _, pkg := range []string{"terminal", "upstream", "node", "arbiter", "config", "service"} {
		if !checked[pkg] {
			t.Errorf("package %s was not found", pkg)
		}
	}
}

// leaks returns the names from internal packages in the declarations that go doc prints.
func leaks(file *ast.File) (found []*ast.SelectorExpr) {
	var hidden []string
	for _, spec := range file.Imports {
		from, _ := strconv.Unquote(spec.Path.Value)
		name := path.Base(from)
		if !strings.Contains(from, "/internal/") && !slices.Contains(unpromised, name) {
			continue
		}
		if spec.Name != nil {
			name = spec.Name.Name
		}
		hidden = append(hidden, name)
	}
	ast.FileExports(file)
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.BlockStmt:
			return false
		case *ast.FuncDecl:
			return n.Recv == nil || exportedReceiver(n.Recv.List[0].Type)
		case *ast.SelectorExpr:
			if pkg, ok := n.X.(*ast.Ident); ok && slices.Contains(hidden, pkg.Name) {
				found = append(found, n)
			}
		}
		return true
	})
	return found
}

func exportedReceiver(receiver ast.Expr) (exported bool) {
	for n := range ast.Preorder(receiver) {
		if name, ok := n.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
