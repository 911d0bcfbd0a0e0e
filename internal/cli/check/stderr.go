package check

import (
	"io"
	"os"
	"slices"
	"strings"
)

// ShowStderr adds the end of what the server wrote to its stderr, if the check has found an error.
func (s *Server) ShowStderr(stderr *os.File) {
	const maxBytes, maxLines = 64 << 10, 40
	info, err := stderr.Stat()
	if err != nil || s.Report.Count(Error) == 0 {
		return
	}
	start := max(info.Size()-maxBytes, 0)
	end, _ := io.ReadAll(io.NewSectionReader(stderr, start, maxBytes)) // whatever can be read helps
	text := string(end)
	if start > 0 {
		_, text, _ = strings.Cut(text, "\n") // drop the cut line: part of a secret would not be recognized
	}
	var lines []string
	for line := range strings.Lines(redactText(s.Report.hide(text))) {
		line = strings.ReplaceAll(strings.TrimRight(line, " \t\r\n"), "\t", "    ")
		if line != "" && !slices.Contains(lines, line) { // the server is started several times, and may write the same each time
			lines = append(lines, line)
		}
	}
	if len(lines) > 0 {
		f := s.Report.Add(Note, "stderr", s.Place, "the server wrote to its stderr", "look for the cause in these last lines")
		f.Detail = strings.Join(lines[max(len(lines)-maxLines, 0):], "\n")
	}
}
