package guard

import (
	"strings"
	"testing"

	"mcp-bridge/framing"
)

func TestSecretsAreMaskedInAnyTextThatIsJSON(t *testing.T) {
	const object = `{"token":"hunter2"}`
	for _, text := range []framing.JSON{
		framing.Quote(object),
		framing.Quote(" " + object),
		framing.Quote("\n\u00a0" + object),
		framing.Quote("[" + object + "]"),
		framing.Quote(string(framing.Quote(object))),
	} {
		if got := string(maskSecrets(text, 0)); strings.Contains(got, "hunter2") || !strings.Contains(got, "<secret>") {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestTextWithNoSecretKeyIsRecordedAsItCame(t *testing.T) {
	for _, text := range []framing.JSON{`"{ no JSON"`, `" {\"a\": \"\u00e9\"}\n"`} {
		if got := maskSecrets(text, 0); got != text {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func TestWhatIsTooDeepToSearchIsMasked(t *testing.T) {
	deep := strings.Repeat("[", 100) + `{"token":"hunter2"}` + strings.Repeat("]", 100)
	if got := string(maskSecrets(framing.JSON(deep), 0)); strings.Contains(got, "hunter2") || !strings.Contains(got, "<secret>") {
		t.Errorf("got %s", got)
	}
}
