package child

import "testing"

func TestBatchCommandLine(t *testing.T) {
	got, err := batchCommandLine(`C:\Program Files\nodejs\npx.cmd`, []string{"-y", "", `a&b`, `{"k":"v, w"}`, `%PATH%`, `dir\`, `\"`})
	want := `cmd.exe /d /e:on /v:off /s /c ""C:\Program Files\nodejs\npx.cmd" -y "" "a&b" "{""k"":""v, w""}" ` +
		`"%%cd:~,%PATH%%cd:~,%" "dir\\" "\\""""`
	if err != nil || got != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
	if _, err := batchCommandLine("a.cmd", []string{"one\ntwo"}); err == nil {
		t.Error("a line break would end the command early, and was accepted")
	}
}
