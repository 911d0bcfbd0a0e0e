package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

// MiB is the unit of the large payloads.
const MiB = 1 << 20

// ProgressSteps is how many notifications the tool "progress" sends.
const ProgressSteps = 100

// source is JSON string content that every common encoder writes the same way, so that a reply can
// be compared as bytes even after another bridge has decoded and encoded it.
const source = `func greet(name string) error {\n\tif name == \"\" {\n\t\treturn errors.New(\"no name — see C:\\\\docs\")\n\t}\n` +
	`\t// Grüße, señor: the usual greeting, with its price in €.\n\tfmt.Printf(\"hello %s\\n\", name)\n\treturn nil\n}\n\n`

const (
	objectCount = 12_000
	endOfText   = `"}]`
)

// A Payload is a run of JSON, made on first use so that a server starts quickly.
type Payload struct {
	Bytes func() []byte
	// spaced says that a bridge may change its white space, so its objects are counted instead.
	spaced bool
}

// Starts reports whether rest begins with the payload.
func (p Payload) Starts(rest []byte) bool {
	if p.spaced {
		return bytes.Count(rest, []byte(`"path"`)) == objectCount
	}
	// A guard may add to the end of a text.
	return bytes.HasPrefix(rest, bytes.TrimSuffix(p.Bytes(), []byte(endOfText)))
}

func payload(build func() string) Payload {
	return Payload{Bytes: sync.OnceValue(func() []byte { return []byte(build()) })}
}

func text(unit string, size int) Payload {
	return payload(func() string { return strings.Repeat(unit, max(1, size/len(unit))) + endOfText })
}

func image() string {
	raw := make([]byte, 3*MiB/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // It never fails.
	return `"},{"type":"image","mimeType":"image/png","data":"` + base64.StdEncoding.EncodeToString(raw) + endOfText
}

// objects returns about 1 MiB of small objects, with space before each field.
func objects(space string) string {
	rows := make([]string, objectCount)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{%[1]s"path":"src/file%[2]d.go",%[1]s"size":%[2]d,%[1]s"score":0.%[2]d1,%[1]s"tags":["a","b"],%[1]s"owner":null}`, space, i)
	}
	return endOfText + `,"structuredContent":{"rows":[` + strings.Join(rows, ",") + `]}`
}

var (
	small  = text(source, 0)
	large  = text(source, MiB)
	huge   = text(source, 8*MiB)
	pretty = Payload{Bytes: payload(func() string { return objects("\n    ") }).Bytes, spaced: true}
)

// A Tool is what one of the server's tools takes and gives. Each payload continues a list of content
// from inside its first text, just after the call's tag.
type Tool struct{ Takes, Gives Payload }

// Tools are the server's tools, by name.
var Tools = map[string]Tool{
	"small":       {Gives: small},
	"1MiB":        {Gives: large},
	"8MiB":        {Gives: huge},
	"id-last":     {Gives: large},
	"image":       {Gives: payload(image)},
	"cjk":         {Gives: text("橋は二つの岸をつなぐ。桥连接两岸。다리는 두 기슭을 잇는다。", MiB)},
	"objects":     {Gives: payload(func() string { return objects("") })},
	"give-pretty": {Gives: pretty},
	"take-pretty": {Takes: pretty, Gives: small},
	"take-1MiB":   {Takes: large, Gives: small},
	"take-8MiB":   {Takes: huge, Gives: small},
	"sse":         {Gives: small},
	"progress":    {Gives: small},
	"ask":         {Gives: small},
}
