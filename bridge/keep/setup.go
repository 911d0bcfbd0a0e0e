package keep

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const replayWithin = 5 * time.Minute

// The keys of a setup's messages, which sort in the order of replay.
const (
	initializeKey   = "1"
	initializedKey  = "2"
	levelKey        = "3"
	subscriptionKey = "4" // followed by the URI
)

// A setup is what a legacy client has told its server once, and a new process must hear too.
type setup struct {
	mu       sync.Mutex
	messages map[string]framing.Message
}

func (s *setup) record(m framing.Message) {
	var key string
	switch m.Method() {
	case framing.Initialize:
		key = initializeKey
	case framing.Initialized:
		key = initializedKey
	case framing.SetLevel:
		key = levelKey
	case framing.Subscribe, framing.Unsubscribe:
		key = subscriptionKey + m.Get("uri").Text()
	default:
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.messages == nil {
		s.messages = map[string]framing.Message{}
	}
	if m.Method() == framing.Unsubscribe {
		delete(s.messages, key)
	} else {
		s.messages[key] = m
	}
}

func (s *setup) hasHandshake() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.messages[initializeKey].IsRequest()
}

func (s *setup) hasSubscriptions() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.messages {
		if key > subscriptionKey {
			return true
		}
	}
	return false
}

func (s *setup) inOrder() (messages []framing.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.messages)) {
		messages = append(messages, s.messages[key])
	}
	return messages
}

// replay sets up a new process as the client set up the last, and returns its response to initialize.
// It is over when the process has the client's roots.
func (c *Conversation) replay(ctx context.Context, conn bridge.Conn, roots *rootsGate) (greeting framing.Message, err error) {
	if !c.setup.hasHandshake() {
		return greeting, nil
	}
	messages := c.setup.inOrder()
	ctx, cancel := context.WithTimeout(ctx, replayWithin)
	defer cancel()
	greeting, err = sendSetup(ctx, conn, messages)
	if err == nil {
		err = roots.await(ctx)
	}
	if err != nil {
		return greeting, framing.Errorf(framing.CodeUnavailable, "start a new conversation with the server: %w", err)
	}
	if c.keeper.isLazy() && !c.wasUsed { // the client's lists are from the record, and compare checks them
		return greeting, nil
	}
	promised := c.keeper.withPromises(messages[0], greeting)
	for _, list := range framing.ChangingLists(promised.Get("capabilities")) {
		c.unsolicited.Tell(framing.ListChanged(list))
	}
	return greeting, nil
}

// sendSetup returns the response to the initialize among messages.
func sendSetup(ctx context.Context, conn bridge.Conn, messages []framing.Message) (greeting framing.Message, err error) {
	for _, m := range messages {
		switch {
		case m.Method() == framing.Initialize:
			greeting, err = framing.Result(conn.Call(ctx, m, bridge.Nobody))
		case m.IsRequest():
			_, err = conn.Call(ctx, m, bridge.Nobody)
			if !wait.IsClosed(conn.Done()) && ctx.Err() == nil && framing.CodeOf(err) != framing.CodeUnavailable {
				err = nil // the new process may lack a subscribed resource, and is usable all the same
			}
		default:
			err = conn.Notify(ctx, m)
		}
		if err != nil {
			return greeting, err
		}
	}
	return greeting, nil
}
