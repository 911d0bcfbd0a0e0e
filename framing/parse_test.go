package framing

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func mustParse(t *testing.T, text string) Message {
	t.Helper()
	m, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%s): %v", text, err)
	}
	return m
}

func TestEditsLeaveAllOtherBytes(t *testing.T) {
	const values = `"arguments" : {"n":9007199254740993, "f":1.0,"s":"\ud83d<"} ,"x":[ ]`
	m := mustParse(t, `{ "jsonrpc": "2.0", "id" : "a" , "method":"tools/call","params":{"name":"t",`+values+`},"extra":1e400}`)
	got := m.WithID("7").WithMeta("k", `"v"`).With("name", "")
	want := `{ "jsonrpc": "2.0", "id" : 7 , "method":"tools/call","params":{` + values + `,"_meta":{"k":"v"}},"extra":1e400}`
	if got.String() != want || got.Len() != len(want) {
		t.Errorf("got  %s (%d bytes)\nwant %s", got, got.Len(), want)
	}
	if m.ID() != `"a"` || m.Get("name") != `"t"` || m.Get("arguments", "f") != "1.0" {
		t.Errorf("the original changed: %s", m)
	}
}

func TestWithRemovesRepeatsOfItsKey(t *testing.T) {
	if got := JSON(`{"a":1,"b":2,"\u0061":3}`).With("a", "4"); got != `{"b":2,"\u0061":4}` {
		t.Errorf("got %s", got)
	}
}

func TestPrettyPrintedBecomesOneLine(t *testing.T) {
	m := mustParse(t, "\uFEFF{\r\n \"jsonrpc\": \"2.0\",\r\n \"method\": \"a\\nb\"\r\n}\r\n")
	if want := "{\t\t \"jsonrpc\": \"2.0\",\t\t \"method\": \"a\\nb\"\t\t}"; m.String() != want {
		t.Errorf("got %s, want %s", m, want)
	}
}

func TestRefusals(t *testing.T) {
	const head = `{"jsonrpc":"2.0","id":1,"method":"tools/call",`
	deep := func(levels int) string {
		return head + `"params":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	mustParse(t, deep(MaxDepth))
	for text, want := range map[string]BadMessage{
		head + `"params":{"name":"a","n\u0061me":"b"}}`:   {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		head + `"params":{"name":"a","Arguments":{}}}`:    {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		head + `"paramſ":{}}`:                             {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		head + "\"params\":{\"a\":\"\xff\"}}":             {Err: &Error{Code: CodeParse}, ID: "1", Request: true},
		head + "\"params\":{\"a\":\"two\nlines\"}}":       {Err: &Error{Code: CodeParse}, ID: "1", Request: true},
		head + `"params":7}`:                              {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		head + strings.Repeat(`"a":{`, MaxDepth):          {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		deep(MaxDepth + 1):                                {Err: &Error{Code: CodeInvalidRequest}, ID: "1", Request: true},
		`{"jsonrpc":"2.0","id":null,"method":"a"}`:        {Err: &Error{Code: CodeInvalidRequest}, Request: true},
		`{"result":{"id":2,"a":NaN},"id":"}\""}`:          {Err: &Error{Code: CodeParse}, ID: `"}\""`, Response: true},
		`{"jsonrpc":"2.0","id":3,"result":{},"error":{}}`: {Err: &Error{Code: CodeInvalidRequest}, ID: "3", Response: true},
		`{"level":"warn","id":4,"error":"a log line"}`:    {Err: &Error{Code: CodeInvalidRequest}, ID: "4"},
		`sent {"jsonrpc":"2.0","id":5,"result":{}}`:       {Err: &Error{Code: CodeParse}},
	} {
		_, err := Parse(text)
		bad, ok := errors.AsType[*BadMessage](err)
		if !ok || CodeOf(bad) != CodeOf(want.Err) || bad.ID != want.ID || bad.Request != want.Request || bad.Response != want.Response {
			t.Errorf("Parse(%.90s) = %#v, want code %d and %#v", text, err, CodeOf(want.Err), want)
		}
	}
}

func TestBatchPastItsLimitIsRefusedWhole(t *testing.T) {
	for size, want := range map[int]struct{ sound, refusals int }{maxBatch: {maxBatch, 0}, maxBatch + 1: {0, 1}} {
		var got struct{ sound, refusals int }
		for _, err := range ParseAll(string(Array(slices.Repeat([]JSON{`{"jsonrpc":"2.0","method":"a"}`}, size)...))) {
			if err == nil {
				got.sound++
			} else if CodeOf(err) == CodeTooLarge {
				got.refusals++
			}
		}
		if got != want {
			t.Errorf("%d messages: got %+v, want %+v", size, got, want)
		}
	}
}

func TestObjectEscapesItsKeys(t *testing.T) {
	if got := Object("a\"\\\n", "1", "é", "2"); got != `{"a\"\\\n":1,"é":2}` {
		t.Errorf("got %s", got)
	}
}

func TestCanonical(t *testing.T) {
	for text, want := range map[JSON]JSON{
		`{ "b": [1.0, {"z":null, "\u0061":"\/"}], "a": {}, "c":[ ] }`: `{"a":{},"b":[1.0,{"a":"/","z":null}],"c":[]}`,
		`"\ud83d"`: `"\ud83d"`,
		``:         ``,
	} {
		if got := text.Canonical(); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func decode(text string) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// FuzzEnvelope holds the scanner and the envelope against encoding/json.
func FuzzEnvelope(f *testing.F) {
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","_meta":{"k":[1,-0.5e+3,true,null]}}}`)
	f.Add("{\"jsonrpc\":\"2.0\",\r\n\"id\":\"\\u00e9\\n\",\"result\":{\"text\":\"more than eight bytes, \\\"é\\\"\"}}")
	f.Add(`{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"m"}}`)
	f.Add(`[{"jsonrpc":"2.0","method":"a"},1]`)
	f.Fuzz(func(t *testing.T, text string) {
		for m, err := range ParseAll(text) {
			if err == nil && !json.Valid([]byte(m.String())) {
				t.Fatalf("%q is not JSON", m)
			}
		}
		m, err := Parse(text)
		text = trim(text)
		if strings.Count(text, "[")+strings.Count(text, "{") > MaxDepth {
			return
		}
		if valid := json.Valid([]byte(text)) && utf8.ValidString(text); valid == (err != nil && CodeOf(err) == CodeParse) {
			t.Fatalf("encoding/json says valid=%v, and Parse says %v", valid, err)
		}
		if err != nil {
			return
		}
		var fields map[string]json.RawMessage
		if err := json.Unmarshal([]byte(m.String()), &fields); err != nil || strings.ContainsAny(m.String(), "\r\n") {
			t.Fatalf("%q is not one line of JSON: %v", m, err)
		}
		var method string
		_ = json.Unmarshal(fields["method"], &method)
		if string(fields["id"]) != string(m.ID()) || method != m.Method() || string(fields[m.bodyKey()]) != string(m.Get()) {
			t.Fatalf("read %s %q %s, and encoding/json %s", m.ID(), m.Method(), m.Get(), fields)
		}
		want, _ := decode(text)
		for _, same := range []string{m.String(), string(JSON(m.String()).Canonical())} {
			if got, err := decode(same); err != nil || !reflect.DeepEqual(got, want) && !strings.Contains(text, `\u`) {
				t.Fatalf("%s is not the value of %s: %v", same, text, err)
			}
		}
		var out bytes.Buffer
		edited := m.WithID("7").WithMeta("k", Quote(text))
		if _, err := edited.WriteTo(&out); err != nil || !json.Valid(out.Bytes()) || out.Len() != edited.Len() || edited.Meta("k").Text() != text {
			t.Fatalf("the edit gave %s", &out)
		}
	})
}
