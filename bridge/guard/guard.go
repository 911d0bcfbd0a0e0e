// Package guard makes a server safer to hand to an agent. Each guard is a few steps of one
// pipeline, in a file of its own. Start at pipeline.go, and at [Set.steps], which puts them in order.
//
// Guards stand in front of era translation, so they speak the client's era. A guard that
// cannot decide refuses.
package guard

import (
	"log/slog"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// A Config says which guards are on. In the zero Config none is.
type Config struct {
	Allow, Deny   Globs
	ReadOnly      bool
	Confirm       Globs
	Validate      bool
	MarkUntrusted bool
	PinFile       string
	ToolSearch    bool
	SortTools     bool
	Dedupe        bool
	RequireKey    Globs // implies Dedupe
	AuditFile     string

	Target string // how a hint names the server: "URL" or "-- COMMAND"
	Log    *slog.Logger
}

// A Set is the guards of one command, and what they keep between calls.
type Set struct {
	config    Config
	audit     *auditLog                           // nil without --audit
	approvals *bounded.Map[bounded.Key, approval] // for all servers, so that they share one limit
	dedupe    *dedupe
	forgotten *atomic.Int64 // counts the calls of Forget
}

// New checks the files that config names, so that a wrong path fails at start.
func New(config Config) (*Set, error) {
	config.Dedupe = config.Dedupe || len(config.RequireKey) > 0
	s := &Set{config: config, approvals: bounded.New[bounded.Key, approval](approvalTime, maxApprovalBytes), dedupe: newDedupe(), forgotten: new(atomic.Int64)}
	var err error
	if config.PinFile != "" {
		err = checkPinFile(config.PinFile)
	}
	if config.AuditFile != "" && err == nil {
		s.audit, err = openAudit(config.AuditFile)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close cancels the calls that outlived their callers, and closes the audit log.
func (s *Set) Close() {
	s.dedupe.close()
	if s.audit != nil {
		s.audit.close()
	}
}

// Forget discards the cached lists of tools, so that they are fetched again before the next call. Call
// it when the servers may have become other programs.
func (s *Set) Forget() { s.forgotten.Add(1) }

// IsOn reports whether any guard is on.
func (s *Set) IsOn() bool { return len(s.steps("", nil)) > 0 }

// Listed is what a config file says of one of its servers. It is zero for a command's only server.
type Listed struct {
	Name        string
	Allow, Deny Globs // the tools that the file limits it to
}

// Wrap puts the guards in front of server; with none on, it returns server itself.
func (s *Set) Wrap(listed Listed, server bridge.Server) bridge.Server {
	// The file's limits are innermost, so that no other guard sees a tool that they hide.
	limits := &Set{config: Config{Allow: listed.Allow, Deny: listed.Deny, Log: s.config.Log}, forgotten: s.forgotten}
	return s.wrap(listed.Name, limits.wrap(listed.Name, server))
}

func (s *Set) wrap(name string, server bridge.Server) bridge.Server {
	log := s.config.Log
	if name != "" {
		log = log.With("server", name)
	}
	steps := s.steps(name, log)
	if len(steps) == 0 {
		return server
	}
	return server.Behind(func(unsolicited bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		if s.config.MarkUntrusted {
			unsolicited = markingEvents(unsolicited)
		}
		tools := newCatalogue(s.forgotten)
		return tools.watch(unsolicited), func(next bridge.Peer) bridge.Peer {
			return &pipeline{steps: steps, server: next, tools: tools, log: log}
		}
	})
}

// steps returns the steps of the guards that are on, from the client's side to the server's. Search comes
// first, so that all others see a tool's real name. The audit sees every later refusal, and results before
// they are marked. Confirmation comes late, so that nobody is asked to approve a call that would be refused.
func (s *Set) steps(server string, log *slog.Logger) (steps []step) {
	add := func(on bool, guard ...step) {
		if on {
			steps = append(steps, guard...)
		}
	}
	c := s.config
	filters := len(c.Allow)+len(c.Deny) > 0 || c.ReadOnly
	listedOnly := filters || c.PinFile != "" || c.Validate || c.ToolSearch || len(c.Confirm)+len(c.RequireKey) > 0

	add(c.MarkUntrusted, markUntrusted()...)
	add(s.audit != nil, auditor{s.audit, server, log}.step())
	add(c.MarkUntrusted || c.Validate, step{before: refuseTasks, after: hideTasks})
	add(listedOnly || c.Dedupe, lookup{always: listedOnly, keys: c.Dedupe}.step())
	add(filters, restrict(c.objection)...)
	add(len(c.RequireKey) > 0, requireKey(c.RequireKey)...) // it edits definitions, which pins must see unedited
	add(c.PinFile != "", (&pins{path: pinPath(c.PinFile, server), target: c.Target, log: log}).steps()...)
	add(c.Validate, step{method: framing.CallTool, before: validateCall, after: validateResult})
	add(len(c.Confirm) > 0, confirm{c.Confirm, server, s.approvals}.step())
	add(c.Dedupe, s.dedupe.step(server))
	add(c.SortTools, step{method: framing.ListTools, before: listSorted})
	if c.ToolSearch {
		return append(search{later: steps, readOnly: c.ReadOnly}.steps(), steps...)
	}
	return steps
}
