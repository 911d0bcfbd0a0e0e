package kit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Block is a fenced block of the manual, with the text between it and the block before.
type Block struct{ Language, Intro, Text string }

// Blocks returns the fenced blocks of a page, such as "docs/clients.md".
func Blocks(t testing.TB, page string) (blocks []Block) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), page))
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "```")
	for i := 1; i < len(parts); i += 2 {
		language, text, _ := strings.Cut(parts[i], "\n")
		blocks = append(blocks, Block{language, parts[i-1], text})
	}
	return blocks
}

// BlockAfter returns the text of the first block whose Intro holds intro.
func BlockAfter(t testing.TB, page, intro string) string {
	t.Helper()
	for _, block := range Blocks(t, page) {
		if strings.Contains(block.Intro, intro) {
			return block.Text
		}
	}
	t.Fatalf("%s has no block after %q", page, intro)
	return ""
}
