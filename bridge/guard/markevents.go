package guard

import (
	"context"
	"strings"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	eventNotification = "notifications/events/event"

	// markedPayloadSchema replaces an event type's payloadSchema. Marking replaces an event's data,
	// and the data must be an object that fits the listed schema.
	markedPayloadSchema = `{"type":"object","properties":{"text":{"type":"string",` +
		`"description":"The event's data as JSON, marked as untrusted"}},"required":["text"]}`
)

// markEvents is the part of --mark-untrusted for the events extension.
func markEvents() []step {
	return []step{
		{before: func(_ context.Context, c *call) error {
			c.caller = markingEvents(c.caller) // for every call, since the server chooses which stream an event comes on
			return nil
		}},
		{method: framing.SubscribeEvents, before: func(context.Context, *call) error {
			return refusal("webhooks are off under --mark-untrusted, because their events pass the bridge by; use events/poll or events/stream")
		}},
		editList(framing.PollEvents, "events", markEvent),
		editList(framing.ListEvents, "events", describeMarked),
	}
}

// markingEvents wraps caller so that events are marked before it gets them.
func markingEvents(caller bridge.Caller) bridge.Caller {
	return bridge.OnTell(caller, func(n framing.Message) {
		if strings.EqualFold(n.Method(), eventNotification) {
			n = framing.NewNotification(n.Method(), markEvent(n.Get()))
		}
		caller.Tell(n)
	})
}

// markEvent marks an event's data. It leaves the id, the name and the cursor alone, since a client
// routes and resumes by them.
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

// describeMarked edits the definition of an event type to match its marked events. It returns "" for a
// type that only a webhook delivers, which leaves that out of the list.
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
