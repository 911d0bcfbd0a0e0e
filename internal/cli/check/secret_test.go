package check

import "testing"

// A printed URL is pasted into an entry, so each variable in it is kept whole or masked whole.
func TestAURLWithVariablesStaysFitToPaste(t *testing.T) {
	for address, want := range map[string]string{
		"${BASE:-https://x.example}/mcp":              "${BASE:-https://x.example}/mcp",
		"${URL:-https://x.example/mcp}":               "${URL:-https://x.example/mcp}",
		"${URL:-https://x.example/hunter2}":           "${URL:-https://x.example/<secret>}",
		"${URL:-https://me:hunter2@x.example?k=pass}": "${URL:-https://<secret>@x.example?k=<secret>}",
		"${URL:-https://x.example?k=}hunter2":         "<secret>",
		"https://${HOST:-hunter2}/mcp":                "https://<secret>/mcp",
		"${URL:https://x.example/hunter2}":            "<secret>",
		"${SCHEME}://x.example/mcp":                   "${SCHEME}://x.example/mcp",
		"{file:~/urls/work}":                          "{file:~/urls/work}",
	} {
		if got := redactURL(address); got != want {
			t.Errorf("%s became %s, want %s", address, got, want)
		}
	}
}

func TestALongWordIsMaskedOnlyIfItHasADigit(t *testing.T) {
	const want = "NullPointerExceptionHandlerFactory got <secret>"
	if got := Redact("NullPointerExceptionHandlerFactory got hunter2hunter2hunter2hunter2"); got != want {
		t.Errorf("got %s", got)
	}
}
