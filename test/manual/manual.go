// Package manual reads the pages of the manual, so that tests can run and check what they say.
package manual

import (
	"os"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Page is what the tests need of one Markdown file.
type Page struct {
	// Blocks holds the fenced code blocks, in order, by their language.
	Blocks map[string][]string
	// Links holds the destination of each link.
	Links []string
	// Anchors holds the anchor that GitHub gives each heading.
	Anchors []string
}

// Read parses a page.
func Read(path string) (Page, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return Page{}, err
	}
	page := Page{Blocks: map[string][]string{}}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	err = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			language := string(node.Language(source))
			page.Blocks[language] = append(page.Blocks[language], string(node.Lines().Value(source)))
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			page.Anchors = append(page.Anchors, strings.Map(inAnchor, string(node.Lines().Value(source))))
		}
		return ast.WalkContinue, nil
	})
	return page, err
}

// inAnchor returns what a character of a heading becomes in its anchor, or -1 if it is dropped.
func inAnchor(r rune) rune {
	switch {
	case r == ' ':
		return '-'
	case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
		return unicode.ToLower(r)
	}
	return -1
}
