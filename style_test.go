package hitherto_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"testing"
)

func hidesAssignment(n ast.Node) bool {
	statement, isIf := n.(*ast.IfStmt)
	if !isIf || statement.Init == nil {
		return false
	}
	condition, isBinary := statement.Cond.(*ast.BinaryExpr)
	return isBinary && (condition.Op == token.LAND || condition.Op == token.LOR)
}

// None of golangci-lint's linters has this rule.
func TestNoIfHidesAnAssignmentAmongConditions(t *testing.T) {
	files, count := token.NewFileSet(), 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if count++; err != nil {
			return err
		}
		for n := range ast.Preorder(file) {
			if hidesAssignment(n) {
				t.Errorf("%s: give the assignment a line of its own", files.Position(n.Pos()))
			}
		}
		return nil
	})
	if err != nil || count == 0 {
		t.Errorf("%d files were read: %v", count, err)
	}
}
