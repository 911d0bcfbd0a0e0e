package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

var (
	flagName = regexp.MustCompile(`--[a-z][a-z-]*`)
	// A command of ours, in a shell, a code span or a config's "args", up to the end of that.
	ownCommand = regexp.MustCompile("(?:mcp-bridge |`|\\[\")(serve|connect|call|check|login|logout|token|completion)[ \"]([^`|#\n]*)")
	// A code span that begins with a flag.
	flagSpan = regexp.MustCompile("`(--[a-z][a-z-]*)")
	// The "--" after which flags are the server's.
	serversPart = regexp.MustCompile(`[ "]--[ "].*`)
)

func TestTheManualAndTheHelpNameTheSameFlags(t *testing.T) {
	t.Parallel()
	byCommand := flagsInHelp(t)
	var all []string
	for _, flags := range byCommand {
		all = append(all, flags...)
	}
	documented := map[string]bool{}
	for page, text := range manualPages(t) {
		for _, flag := range flagName.FindAllString(text, -1) {
			documented[flag] = true
		}
		for _, span := range flagSpan.FindAllStringSubmatch(withoutOtherBridges(page, text), -1) {
			if flag := span[1]; !slices.Contains(all, flag) {
				t.Errorf("%s names %s, which is in no --help; if it is another program's, name that program in the same code span", page, flag)
			}
		}
		for _, line := range ownCommand.FindAllStringSubmatch(text, -1) {
			command, ownPart := line[1], serversPart.ReplaceAllString(" "+line[2], "")
			for _, flag := range flagName.FindAllString(ownPart, -1) {
				if !slices.Contains(byCommand[command], flag) {
					t.Errorf("%s gives %s to %s, whose --help lacks it", page, flag, command)
				}
			}
		}
	}
	slices.Sort(all)
	for _, flag := range slices.Compact(all) {
		if !documented[flag] {
			t.Errorf("%s is in --help, but not in the manual", flag)
		}
	}
}

// withoutOtherBridges keeps, of the page that translates other bridges' flags, the tables' last column.
func withoutOtherBridges(page, text string) string {
	if page != "migrating.md" {
		return text
	}
	return strings.Join(regexp.MustCompile(`(?m)\|[^|\n]*\|\r?$`).FindAllString(text, -1), "\n")
}

// flagsInHelp returns the flags of each command that the program's help lists.
func flagsInHelp(t *testing.T) map[string][]string {
	t.Helper()
	help, _, _ := kit.Run(t, "--help")
	_, commands, _ := strings.Cut(help, "COMMANDS:")
	byCommand := map[string][]string{}
	for _, command := range regexp.MustCompile(`(?m)^   ([a-z]+)  `).FindAllStringSubmatch(commands, -1) {
		help, _, _ := kit.Run(t, "help", command[1])
		for _, flag := range regexp.MustCompile(`(?m)^   (--[a-z-]+)`).FindAllStringSubmatch(help, -1) {
			byCommand[command[1]] = append(byCommand[command[1]], flag[1])
		}
	}
	return byCommand
}

// manualPages returns the text of each page by its name, with a shell's continued lines joined.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(kit.Root(), "docs", "*.md"))
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(kit.Root(), "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[filepath.Base(path)] = strings.NewReplacer("\\\n", "", "\\\r\n", "").Replace(string(text))
	}
	return pages
}
