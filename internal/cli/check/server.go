package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	// discoverMargin is added to the time that initialize took, to give the timeout of
	// server/discover. A legacy server may never answer that request.
	discoverMargin = 3 * time.Second

	// Some servers offer a tool only to a client that can answer its question.
	allQuestions    = `{"elicitation":{"form":{},"url":{}},"roots":{},"sampling":{}}`
	onlyElicitation = `{"elicitation":{"form":{},"url":{}}}`
)

// A Server is a running server under examination. No tool of it is ever called.
type Server struct {
	Report  *Report
	Place   string // its URL or command, fit to print
	Version string // ours

	refused atomic.Bool // it turned the latest request down for want of a token

	mu      sync.Mutex // guards the lists below
	asked   []string   // the methods of its questions
	noise   []string   // the first lines on its stdout that were not messages
	dropped []string   // why the transport kept tools off the list
}

// A visit is what one conversation showed.
type visit struct {
	hello framing.Message  // the answer to initialize or server/discover
	took  time.Duration    // until that answer
	lists [][]framing.JSON // the tools, listed twice to compare their order
	err   error            // from listing
}

// Examine talks to the server in each era, and returns its tools if it could list them.
// Each conversation is a new one, since a process stays in the era of its first message.
func (s *Server) Examine(ctx context.Context, dial bridge.Dial) (tools []framing.JSON, ok bool) {
	client := framing.Object("name", `"mcp-bridge"`, "version", framing.Quote(s.Version))
	legacy, legacyErr := s.visit(ctx, dial, framing.NewInitialize(client, allQuestions), 0)
	var limit time.Duration
	if legacyErr == nil {
		limit = legacy.took + discoverMargin
	}
	modern, modernErr := s.visit(ctx, dial, framing.NewDiscover(client, allQuestions), limit)
	best, opening, era := modern, framing.NewDiscover, "modern and legacy"
	switch {
	case legacyErr != nil && modernErr != nil && s.refused.Load():
		return nil, false // CheckSignIn says why
	case legacyErr != nil && modernErr != nil:
		s.Report.Fail("no-answer", s.Place, legacyErr, "make sure that this is an MCP server, and that it runs")
		return nil, false
	case modernErr != nil:
		best, opening, era = legacy, framing.NewInitialize, "legacy"
	case legacyErr != nil:
		era = "modern"
	}
	s.describe(era, legacy, modern)
	if best.err != nil {
		if !s.refused.Load() {
			s.Report.Fail("no-tools", s.Place, best.err, "a server that declares tools has to answer tools/list")
		}
		return nil, false
	}
	plain, _ := s.visit(ctx, dial, opening(client, onlyElicitation), 0) // if this fails, there are only fewer lists to compare
	s.checkDeprecated(best, plain)
	s.checkTools(best.lists[0], slices.Concat(best.lists[1:], plain.lists))
	return best.lists[0], true
}

// visit opens a conversation with req, and lists the tools twice.
func (s *Server) visit(ctx context.Context, dial bridge.Dial, req framing.Message, limit time.Duration) (v visit, err error) {
	began := time.Now()
	conn, err := dial(ctx, s)
	if err != nil {
		return v, err
	}
	defer conn.Close()
	opening, cancel := context.WithCancel(ctx)
	defer cancel()
	if limit > 0 {
		defer time.AfterFunc(limit, cancel).Stop()
	}
	hello, err := framing.Result(conn.Call(opening, req, s))
	v.took = time.Since(began)
	if err != nil {
		return v, err
	}
	if req.Method() == framing.Initialize {
		err = conn.Notify(ctx, framing.NewNotification(framing.Initialized, "{}"))
	} else if !slices.ContainsFunc(versionsIn(hello), framing.IsModernVersion) {
		err = fmt.Errorf("%s names no modern revision", req.Method())
	}
	if err != nil {
		return v, err
	}
	v.hello, v.lists = hello, make([][]framing.JSON, 2)
	for i := range v.lists {
		if v.err == nil && hello.Get("capabilities", "tools").IsSet() {
			v.lists[i], v.err = framing.Tools.ListAll(req, func(list framing.Message) (framing.Message, error) {
				return conn.Call(ctx, list, bridge.Nobody)
			})
		}
	}
	return v, nil
}

func versionsIn(hello framing.Message) (versions []string) {
	for version := range hello.Get("supportedVersions").Items() {
		versions = append(versions, version.Text())
	}
	if version := hello.Get("protocolVersion").Text(); version != "" {
		versions = append(versions, version)
	}
	return versions
}

func (s *Server) describe(era string, legacy, modern visit) {
	info := modern.hello.Meta(framing.MetaServer).Or(legacy.hello.Get("serverInfo"))
	versions := slices.Concat(versionsIn(modern.hello), versionsIn(legacy.hello))
	slices.Sort(versions)
	s.Report.Fact("server", fmt.Sprintf("%.100s %.40s", cmp.Or(info.Get("name").Text(), "unnamed"), info.Get("version").Text()))
	s.Report.Fact("era", era)
	s.Report.Fact("versions", strings.Join(slices.Compact(versions), ", "))
	s.Report.Fact("start", legacy.took.Round(time.Millisecond).String())
	s.checkHidden("instructions", modern.hello.Get("instructions").Or(legacy.hello.Get("instructions")))
}

func (s *Server) checkDeprecated(full, plain visit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.asked, framing.ListRoots) {
		s.Report.Add(Warning, "deprecated-roots", s.Place, "the server asks for roots, which are deprecated", "take folders as tool arguments or as settings")
	}
	if slices.Contains(s.asked, framing.Sample) {
		s.Report.Add(Warning, "deprecated-sampling", s.Place, "the server asks for sampling, which is deprecated", "call a model's API directly")
	}
	if plain.lists != nil && plain.err == nil {
		offered := toolNames(plain.lists[0])
		if extra := slices.DeleteFunc(toolNames(full.lists[0]), func(name string) bool { return slices.Contains(offered, name) }); len(extra) > 0 {
			s.Report.Add(Warning, "deprecated-capability", s.Place, fmt.Sprintf("only clients with roots or sampling, both deprecated, are offered %.80q", extra),
				"take folders as tool arguments, and call a model's API directly")
		}
	}
	if full.hello.Get("capabilities", "logging").IsSet() {
		s.Report.Add(Note, "deprecated-logging", s.Place, "the server declares logging, which is deprecated", "log to stderr, or with OpenTelemetry")
	}
}

// Tell implements [bridge.Caller].
func (s *Server) Tell(framing.Message) {}

// Reached implements [bridge.Caller].
func (s *Server) Reached(bridge.Stage) {}

// Ask implements [bridge.Caller]. It notes the question and refuses it.
func (s *Server) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	s.note(&s.asked, question.Method())
	return bridge.Nobody.Ask(ctx, question)
}

// Write takes a line of the server's stdout that is no message.
func (s *Server) Write(line []byte) (int, error) {
	s.note(&s.noise, strings.TrimSpace(string(line)))
	return len(line), nil
}

// CheckNoise reports what Write got. Call it once the server has ended.
func (s *Server) CheckNoise() {
	if len(s.noise) > 0 {
		s.Report.Add(Error, "stdout-noise", s.Place, fmt.Sprintf("stdout has lines that are not JSON-RPC, such as \"%.60s\"", Redact(s.Report.hide(s.noise[0]))),
			"print banners and logs to stderr; mcp-bridge serve moves them there, but a client may disconnect")
	}
}

// ToolDropped takes the reason why the transport left a tool out of the list.
func (s *Server) ToolDropped(cause error) { s.note(&s.dropped, cause.Error()) }

// note appends text to list, up to a limit, so that a server cannot fill the memory.
func (s *Server) note(list *[]string, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(*list) < 100 {
		*list = append(*list, strings.Clone(text))
	}
}
