package cli

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/secret"
)

// tokensKept is how many of the latest tokens are masked. A few are enough, since a refusal quotes the
// token of its own request.
const tokensKept = 8

// sentKeys are the credentials that this process gives to its remote server. A server may quote one
// in a JSON-RPC error. A client gets that error as it is, but what the bridge prints is masked.
var sentKeys keyList

type keyList struct {
	mu     sync.Mutex
	fixed  []string // from the URL and the headers
	tokens []string // Authorization headers, the latest last
}

// watch records the keys in the URL and the headers. It returns network, wrapped to record the token
// of each request.
func (k *keyList) watch(network http.RoundTripper, address *url.URL, header http.Header) http.RoundTripper {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fixed = secret.InURL(address)
	for name, values := range header {
		if name != "User-Agent" {
			k.fixed = append(k.fixed, values...)
		}
	}
	return tokenRecorder{network, k}
}

type tokenRecorder struct {
	network http.RoundTripper
	keys    *keyList
}

func (r tokenRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.keys.addToken(req.Header.Get("Authorization"))
	return r.network.RoundTrip(req)
}

func (k *keyList) addToken(token string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if token != "" && !slices.Contains(k.tokens, token) {
		k.tokens = append(k.tokens[max(0, len(k.tokens)+1-tokensKept):], token)
	}
}

// words returns the keys, both as they are and as they appear in an error that quotes the server's
// text with %q.
func (k *keyList) words() secret.Words {
	k.mu.Lock()
	defer k.mu.Unlock()
	var spellings []string
	for _, key := range slices.Concat(k.fixed, k.tokens) {
		quoted := strconv.Quote(key)
		spellings = append(spellings, key, quoted[1:len(quoted)-1])
	}
	return secret.WordsOf(spellings...)
}

// maskCause is the log's ReplaceAttr.
func (k *keyList) maskCause(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key != "cause" && attr.Key != "error" {
		return attr
	}
	return slog.String(attr.Key, k.words().Mask(attr.Value.String()))
}

// maskFailures wraps dial to mask the keys in errors, and in the results of tools that failed. It is
// for the commands that print a response.
func (k *keyList) maskFailures(dial bridge.Dial) bridge.Dial {
	return func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		conn, err := dial(ctx, unsolicited)
		if err != nil {
			return nil, err
		}
		return bridge.WrapConn(conn, maskedPeer{conn, k}), nil
	}
}

type maskedPeer struct {
	bridge.Peer
	keys *keyList
}

func (p maskedPeer) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := p.Peer.Call(ctx, req, caller)
	failed := resp.IsError() || resp.Get("isError") == "true"
	if err != nil || !failed || resp.Code() == framing.CodeUnsupportedVersion { // the bridge has yet to read the revisions in that error
		return resp, err
	}
	words := p.keys.words()
	for _, member := range []string{"message", "data", "content", "structuredContent"} {
		if value := resp.Get(member); value.IsSet() {
			resp = resp.With(member, maskStrings(value, words))
		}
	}
	return resp, nil
}

var jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`) })

// maskStrings masks words only inside the strings of j. The JSON so stays valid, even if a header's
// value is a word such as true.
func maskStrings(j framing.JSON, words secret.Words) framing.JSON {
	return framing.JSON(jsonString().ReplaceAllStringFunc(string(j), func(literal string) string {
		text := framing.JSON(literal).Text()
		if masked := words.Mask(text); masked != text {
			return string(framing.Quote(masked))
		}
		return literal
	}))
}
