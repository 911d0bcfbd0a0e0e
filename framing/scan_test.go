package framing

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

// Long strings take the path that works on blocks, so each kind of piece meets each place in one.
func TestLongStringsAreJudgedAsByTheStandardLibrary(t *testing.T) {
	good := []string{"a", "]", "#", " ", "plain words of text", "é", "橋", "🌉", `\n`, `\"`, `\\`, `\/`, `\u00e9`, `\\\\\"`}
	bad := []string{`"`, `\`, `\x`, `\u12g4`, `\]`, "\x00", "\x1f", "\n", "\xff", "\xe6\xa9", "\xed\xa0\x80"}
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for range 20_000 {
		var pieces []string
		for range 1 + random.IntN(200) {
			pieces = append(pieces, good[random.IntN(len(good))])
		}
		if random.IntN(2) == 0 {
			pieces[random.IntN(len(pieces))] = bad[random.IntN(len(bad))]
		}
		text := `{"jsonrpc":"2.0","id":1,"result":"` + strings.Join(pieces, "") + `"}`
		_, err := Parse(text)
		if want := json.Valid([]byte(text)) && utf8.ValidString(text); want != (err == nil) {
			t.Fatalf("%q: got %v, but valid is %v", text, err, want)
		}
		if err == nil {
			accepted++
		}
	}
	if accepted < 5000 || accepted > 15_000 {
		t.Errorf("%d were valid, so one side is hardly tried", accepted)
	}
}

func TestEachOneByteEditIsJudgedAsByTheStandardLibrary(t *testing.T) {
	const sound = `{"a":[1,-0.5e+3,true,false,null,{},[]],"b\u00e9":{"c":"d\n"}}`
	for at := range len(sound) {
		for _, inserted := range append(strings.Split(`{}[]:,"\ 0e.-x`, ""), "") {
			for _, text := range []string{sound[:at] + inserted + sound[at:], sound[:at] + inserted + sound[at+1:]} {
				text = trim(text)
				if got, want := scanValue(text, 0, 0) == len(text), json.Valid([]byte(text)); got != want {
					t.Errorf("%s is valid: got %v, want %v", text, got, want)
				}
			}
		}
	}
}
