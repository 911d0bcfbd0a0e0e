package keep

import (
	"context"
	"slices"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A changedTool is a tool whose definition differs from the one that its client was shown. A call that
// was made for the old definition must not run.
type changedTool struct {
	definition framing.JSON  // the new one; empty if the tool is gone
	isLessSafe bool          // its annotations got less safe; a host approves calls by those, so it must list again
	shownAt    bridge.Moment // when the client got the new definition; zero until then
}

// safeHints are the annotations, each with the value that lets a host be less careful.
var safeHints = map[string]framing.JSON{"readOnlyHint": "true", "destructiveHint": "false", "idempotentHint": "true", "openWorldHint": "false"}

func isLessSafe(before, now framing.JSON) bool {
	for hint, safe := range safeHints {
		if before.Get("annotations", hint) == safe && now.Get("annotations", hint) != safe {
			return true
		}
	}
	return false
}

func (v *view) noteChanges(before, now []framing.JSON) {
	current := map[string]framing.JSON{}
	for _, tool := range now {
		current[tool.Get("name").Text()] = tool
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, shown := range before {
		name := shown.Get("name").Clone().Text()
		tool := current[name]
		if tool == shown || tool != "" && tool.Canonical() == shown.Canonical() {
			continue
		}
		earlier := v.changed[name]
		wasLessSafe := earlier != nil && earlier.isLessSafe && earlier.shownAt == 0
		v.changed[name] = &changedTool{definition: tool.Clone(), isLessSafe: wasLessSafe || tool != "" && isLessSafe(shown, tool)}
	}
}

// takeOver carries into a newly loaded view what its client was shown through the earlier view, which may be
// nil. It reports whether their tools differ. They can, because another window may have rewritten the record
// meanwhile, and the client does not see that: a second server/discover shows no tools.
func (v *view) takeOver(earlier *view) (toolsDiffer bool) {
	if earlier == nil || earlier.key != v.key {
		return false
	}
	earlier.mu.Lock()
	shown := earlier.answers[framing.ListTools]
	for name, tool := range earlier.changed {
		v.changed[name] = new(*tool)
	}
	earlier.mu.Unlock()

	if len(v.answers) == 0 && shown != nil { // the record is gone, so the next process is compared with these
		v.answers[framing.ListTools] = shown
	}
	before, now := itemsOf(shown), itemsOf(v.answers[framing.ListTools])
	v.noteChanges(before, now)
	return shown != nil && !slices.Equal(before, now)
}

// noteListing notes which changed tools the client has now been shown, given a page of tools that has
// been answered. A guard's own listing does not count, since the client does not see it.
func (v *view) noteListing(ctx context.Context, page framing.Message) {
	if v == nil || !bridge.ArrivalOf(ctx).ListsTools {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.changed) == 0 {
		return
	}
	for listed := range page.Get("tools").Items() {
		v.changed[listed.Get("name").Text()].noteShown()
	}
	isLastPage := page.Get("nextCursor").Text() == ""
	for _, tool := range v.changed {
		if isLastPage && tool.definition == "" {
			tool.noteShown()
		}
	}
}

func (t *changedTool) noteShown() {
	if t != nil && t.shownAt == 0 {
		t.shownAt = bridge.Now()
	}
}

// refuseChanged returns the error for a call that its client made before it knew the tool's new
// definition. The error carries that definition, since some hosts never list again.
func (v *view) refuseChanged(ctx context.Context, req framing.Message) error {
	if v == nil || req.Method() != framing.CallTool {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	name := req.Get("name").Text()
	tool := v.changed[name]
	if tool == nil || tool.shownAt != 0 && tool.shownAt < bridge.ArrivalOf(ctx).At {
		return nil
	}
	refusal := framing.Errorf(framing.CodeToolChanged, "the tool %.200q has changed since it was listed, so this call was not run; it may be made again", name)
	switch {
	case tool.definition == "":
		refusal = framing.Errorf(framing.CodeToolChanged, "the server no longer has the tool %.200q, so this call was not run", name)
	case tool.isLessSafe:
		refusal = framing.Errorf(framing.CodeToolChanged, "the tool %.200q has changed since it was listed, and its annotations are less safe, so this call was not run", name).
			WithHint("it runs once the client has listed the tools again; reconnect this server if it does not do so by itself")
	}
	if !tool.isLessSafe {
		tool.noteShown()
	}
	refusal.Data = tool.definition
	return refusal.WithOutcome(framing.NotRun)
}
