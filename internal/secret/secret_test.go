package secret

import (
	"net/url"
	"testing"
)

func TestMask(t *testing.T) {
	for _, test := range []struct {
		secrets    []string
		text, want string
	}{
		{[]string{"Bearer abcd"}, "refused Bearer abcd, as abcd is old", "refused Bearer <secret>, as <secret> is old"},
		{[]string{"abcd", "abcd-efgh"}, "abcd-efgh", "<secret>"},
		{[]string{"my own key"}, "no: my own key", "no: <secret>"},
		{[]string{"0123456789abc/0123456789def"}, `0123456789abc\/0123456789def`, `<secret>\/<secret>`},
		{[]string{"abcd", "secret"}, "abcd and <secret>", "<secret> and <secret>"},
		{[]string{"", "1", "on"}, "1 connection", "1 connection"},
	} {
		if got := Mask(test.text, test.secrets...); got != test.want {
			t.Errorf("%q without %q: got %q, want %q", test.text, test.secrets, got, test.want)
		}
	}
}

func TestKeysInAURL(t *testing.T) {
	u, _ := url.Parse("https://mcp.test/tools/a%20long%20key%20here/mcp?key=k-123")
	got := Mask("no route for "+u.RequestURI(), InURL(u)...)
	if want := "no route for /tools/<secret>/mcp?key=<secret>"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
