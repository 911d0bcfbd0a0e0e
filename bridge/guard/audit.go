package guard

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// maxAuditResult is the size above which a result is recorded as a digest.
const maxAuditResult = 4096

// An auditor implements --audit for one server. It writes one record before a call and one after.
type auditor struct {
	file   *auditLog
	server string // the server's name, if there are several
	log    *slog.Logger
}

func (a auditor) step() step {
	return step{method: framing.CallTool, before: a.recordCall, after: a.recordResult}
}

func (a auditor) recordCall(ctx context.Context, c *call) error {
	c.began = time.Now()
	c.auditID = framing.Quote(rand.Text())
	if err := a.write(ctx, c, `"call"`, "arguments", maskSecrets(arguments(c.req), 0)); err != nil {
		return refusal("the call did not run, because the audit log cannot be written; see the bridge's log")
	}
	return nil
}

func (a auditor) recordResult(ctx context.Context, c *call) {
	duration := strconv.FormatFloat(time.Since(c.began).Seconds()*1000, 'f', 3, 64)
	details := []framing.JSON{"durationMs", framing.JSON(duration), "outcome", framing.Quote(outcomeOf(ctx, c.resp, c.err))}
	if c.repeat {
		details = append(details, "repeat", "true")
	}
	// The tool has run by now, so a failure to write is no reason to lose its result.
	_ = a.write(ctx, c, `"result"`, append(details, resultDetails(c.resp, c.err)...)...)
}

func (a auditor) write(ctx context.Context, c *call, event framing.JSON, details ...framing.JSON) error {
	err := a.file.append(append([]framing.JSON{
		"event", event, "invocationId", c.auditID, "time", framing.Quote(time.Now().UTC().Format("2006-01-02T15:04:05.000Z")),
		"server", framing.QuoteIfAny(a.server), "identity", framing.Quote(bridge.Identity(ctx)),
		"tool", framing.Quote(toolName(c.req)), "traceId", traceID(c.req),
	}, details...))
	if err != nil {
		a.log.Error("cannot write to the audit log", "error", err)
	}
	return err
}

func traceID(req framing.Message) framing.JSON {
	if parts := strings.Split(req.Meta("traceparent").Text(), "-"); len(parts) >= 4 && len(parts[1]) == 32 {
		return framing.Quote(parts[1])
	}
	return ""
}

func outcomeOf(ctx context.Context, resp framing.Message, err error) string {
	switch {
	case err != nil && ctx.Err() != nil:
		return "cancelled"
	case errors.Is(err, errWithheld):
		return "withheld"
	case err != nil && framing.CodeOf(err) == framing.CodeRefused:
		return "refused"
	case err != nil:
		return "failed"
	case resp.IsError():
		return "error"
	case resp.NeedsInput():
		return "input_required"
	case resp.Get("isError") == "true":
		return "tool_error"
	}
	return "ok"
}

func resultDetails(resp framing.Message, err error) []framing.JSON {
	if err != nil {
		return []framing.JSON{"reason", framing.Quote(framing.Describe(err))}
	}
	result := resp.Get()
	if len(result) > maxAuditResult {
		return []framing.JSON{"resultBytes", framing.Int(int64(len(result))), "resultSha256", framing.Quote(digest(string(result)))}
	}
	return []framing.JSON{"result", maskSecrets(result, 0)}
}
