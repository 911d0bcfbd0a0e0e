package e2e

import (
	"fmt"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// BenchmarkCallWithWatch times a tool call through connect, in projects with ten files to a folder
// and a long .gitignore. With no files, there is no --watch.
func BenchmarkCallWithWatch(b *testing.B) {
	for _, files := range []int{0, 300, 50_000} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			args := []string{"--", kit.Fixture(b)}
			if files > 0 {
				args = append([]string{"--watch", sourceTree(b, files)}, args...)
			}
			c := kit.Connect(b, kit.Legacy, args...).Open()
			c.Works()
			for b.Loop() {
				c.Works()
			}
		})
	}
}

func sourceTree(b *testing.B, files int) string {
	p := &project{t: b, dir: b.TempDir()}
	var patterns strings.Builder
	for n := range 50 {
		fmt.Fprintf(&patterns, "*.ext%d\nfolder%[1]d/\n/report%[1]d.[0-9]*.json\n", n)
	}
	p.save(".gitignore", patterns.String())
	for n := range files {
		p.save(fmt.Sprintf("src/%d/%d/file%d.ts", n/100, n/10, n), "export {};\n")
	}
	return p.dir
}
