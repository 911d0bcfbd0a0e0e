package guard

import (
	"context"
	"strings"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	eventNotification = "notifications/events/event"

	// An event's data must be an object that fits the listed payloadSchema, so both are replaced.
	markedPayloadSchema = `{"type":"object","properties":{"text":{"type":"string",` +
		`"description":"The event's data as JSON, marked as untrusted"}},"required":["text"]}`
)

// markEvents is the part of --mark-untrusted for the events extension.
func markEvents() []step {
	return []step{
		{before: func(_ context.Context, c *call) error {
			c.caller = markingEvents(c.caller) // of any call: the server chooses which stream an event comes on
			return nil
		}},
		{method: framing.SubscribeEvents, before: func(context.Context, *call) error {
			return refusal("webhooks are off under --mark-untrusted, because their events pass the bridge by; use events/poll or events/stream")
		}},
		editList(framing.PollEvents, "events", markEvent),
		editList(framing.ListEvents, "events", describeMarked),
	}
}

// markingEvents returns caller, with the events that it is told marked.
func markingEvents(caller bridge.Caller) bridge.Caller {
	return bridge.OnTell(caller, func(n framing.Message) {
		if strings.EqualFold(n.Method(), eventNotification) {
			n = framing.NewNotification(n.Method(), markEvent(n.Get()))
		}
		caller.Tell(n)
	})
}

// markEvent leaves the id, the name and the cursor, which a client routes and resumes by.
func markEvent(event framing.JSON) framing.JSON {
	return event.MapMembers(func(key string, data framing.JSON) framing.JSON {
		if fold(key) != "data" {
			return data
		}
		if unambiguous(data, 0) != nil {
			return `{"text":"mcp-bridge: the event's data is withheld, because it repeats a key or is nested too deeply"}`
		}
		return framing.Object("text", framing.Quote(mark(string(stripStrings(data)))))
	})
}

// describeMarked edits an event type. One that only a webhook delivers is left out.
func describeMarked(definition framing.JSON) framing.JSON {
	modes := definition.Get("delivery").MapItems(func(mode framing.JSON) framing.JSON {
		if mode.Text() == "webhook" {
			return ""
		}
		return mode
	})
	if modes == "[]" {
		return ""
	}
	return definition.With("delivery", modes).With("payloadSchema", markedPayloadSchema)
}
