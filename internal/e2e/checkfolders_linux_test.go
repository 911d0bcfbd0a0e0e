package e2e

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"mcp-bridge/testdata/kit"
)

// On macOS the same folder is Application Support, where a look into AddressBook makes the system
// ask the user for access to their contacts.
func TestCheckOpensOnlyTheFoldersOfEditors(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	cline := saveIn(t, home, ".config/Cursor/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json", `{"mcpServers": {"a": {"command": FIXTURE}}}`)
	profile := saveIn(t, home, ".config/Code - Insiders/User/profiles/p/mcp.json", `{"servers": {"b": {"command": FIXTURE}}}`)
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(events)
	for _, other := range []string{"AddressBook", "CodeRunner"} {
		if _, err := unix.InotifyAddWatch(events, filepath.Dir(saveIn(t, home, ".config/"+other+"/file", "")), unix.IN_OPEN); err != nil {
			t.Fatal(err)
		}
	}
	facts := runCheck(t, nil, append(atHome(home), "check", "--dir", t.TempDir())...).Get("facts")
	kit.Equal(t, cline, facts.Get(cline).Str(), "Cline: a")
	kit.Equal(t, profile, facts.Get(profile).Str(), "VS Code: b")
	if n, _ := unix.Read(events, make([]byte, 4096)); n > 0 {
		t.Error("check opened the folder of another application")
	}
}
