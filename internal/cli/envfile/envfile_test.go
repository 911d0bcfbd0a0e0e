package envfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestParse(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                    nil,
		"# A=no\n\n  # note\nA=1\nB=2":        {"A=1", "B=2"},
		"\uFEFFA=1\r\nB='2'\r\nC=3\r":         {"A=1", "B=2", "C=3"},
		"  export\tA = b c  \nexport=1":       {"A=b c", "export=1"},
		"A=\nB=''\nC= # note\nD=\"\" # note":  {"A=", "B=", "C=", "D="},
		"A=p#ss # note\nB=#fff\nC=x\t# it's":  {"A=p#ss", "B=#fff", "C=x"},
		`A="a # b" # "note"`:                  {"A=a # b"},
		"A=pa$$${HOME}\nB=\"$HOME\\$\"":       {"A=pa$$${HOME}", "B=$HOME$"},
		`A="1\n2 \"3\" \\n C:\Users"`:         {"A=1\n2 \"3\" \\n C:\\Users"},
		`A='C:\new\'` + "\nB=C:\\new":         {`A=C:\new\`, `B=C:\new`},
		"A=`it's \"so\"`":                     {`A=it's "so"`},
		`A={"b": "c=d"}` + "\nB=it's==":       {`A={"b": "c=d"}`, "B=it's=="},
		"A=\"one\r\n# two\r\nB=3\"\r\nC=4\n":  {"A=one\n# two\nB=3", "C=4"},
		"a.b-c=grüß\u00a0\nLATIN=gr\xfc\xdf!": {"a.b-c=grüß", "LATIN=gr\xfc\xdf!"},
		asPowerShellSaves("A=grüß\r\nB=2"):    {"A=grüß", "B=2"},
	} {
		got, err := Parse(text)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q and %v, want %q", text, got, err, want)
		}
	}
}

func asPowerShellSaves(text string) string {
	var file []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		file = append(file, byte(unit), byte(unit>>8))
	}
	return string(file)
}

func TestBadLineIsNamedButNotQuoted(t *testing.T) {
	for _, bad := range []string{
		"hunter2", "KEY: hunter2", "=hunter2", "MY KEY=hunter2", "set KEY=hunter2", `$env:KEY="hunter2"`,
		`KEY="hunter2`, `KEY='hunter2`, `KEY="hunter"2`, "KEY=“hunter2”", "KEY=hunter2\x00",
	} {
		got, err := Parse("A=\"1\n\"\n" + bad + "\nB=\"2\"\n")
		if message := fmt.Sprint(err); !strings.HasPrefix(message, "line 3 ") || strings.Contains(message, "hunter") {
			t.Errorf("%q gave the error %q", bad, message)
		}
		if !slices.Equal(got, []string{"A=1\n", "B=2"}) {
			t.Errorf("beside %q, got %q", bad, got)
		}
	}
}

func TestParseAsVSCode(t *testing.T) {
	for text, want := range map[string][]string{
		"\uFEFFK: v\r\nexport  URL = http://a:1\rbad\n# A=no\n=no": {"K=v", "URL=http://a:1"},
		"A=v#comment\nB='v#kept' # note\nC=it's#kept":              {"A=v", "B=v#kept", "C=it's#kept"},
		"A=`a b`\nB='a\\n'\nC=\"a\\n\\r\\\"#\"":                    {"A=a b", `B=a\n`, "C=a\n\r\\\"#"},
		"A=\"one\ntwo\"\nB=\"\nC=":                                 {`A="one`, `B="`, "C="},
	} {
		if got, _ := ParseAsVSCode(text); !slices.Equal(got, want) {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
