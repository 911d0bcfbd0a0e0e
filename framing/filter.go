package framing

import (
	"slices"
	"strings"
)

// lists names the kinds of list that can change. For "tools", the capability is
// tools.listChanged, the filter toolsListChanged, and the notification
// notifications/tools/list_changed.
var lists = []string{"tools", "prompts", "resources"}

// A Filter is the changes that a listen asks for, or that a server agrees to announce.
type Filter struct {
	Lists []string // "tools", "prompts" or "resources"
	URIs  []string
}

// ParseFilter reads the "notifications" of a listen or of its acknowledgement.
func ParseFilter(notifications JSON) (f Filter) {
	for _, list := range lists {
		if notifications.Get(list+"ListChanged") == "true" {
			f.Lists = append(f.Lists, list)
		}
	}
	for uri := range notifications.Get("resourceSubscriptions").Items() {
		f.URIs = append(f.URIs, uri.Text())
	}
	return f
}

// JSON reverses ParseFilter.
func (f Filter) JSON() JSON {
	notifications := JSON("{}")
	for _, list := range f.Lists {
		notifications = notifications.With(list+"ListChanged", "true")
	}
	if len(f.URIs) == 0 {
		return notifications
	}
	var uris []JSON
	for _, uri := range f.URIs {
		uris = append(uris, Quote(uri))
	}
	return notifications.With("resourceSubscriptions", Array(uris...))
}

// ChangingLists returns the lists whose changes a server with these capabilities announces.
func ChangingLists(capabilities JSON) []string {
	return slices.DeleteFunc(slices.Clone(lists), func(list string) bool { return capabilities.Get(list, "listChanged") != "true" })
}

// WithChangingLists returns capabilities with listChanged set on every list that they offer.
func WithChangingLists(capabilities JSON) JSON {
	for _, list := range lists {
		if offered := capabilities.Get(list); offered.IsSet() {
			capabilities = capabilities.With(list, offered.With("listChanged", "true"))
		}
	}
	return capabilities
}

// ListChanged returns the notification for a change to a list.
func ListChanged(list string) Message {
	return NewNotification("notifications/"+list+"/list_changed", "")
}

// ChangedList reverses ListChanged. It returns "" for any other message.
func ChangedList(n Message) string {
	rest, changed := strings.CutSuffix(n.Method(), "/list_changed")
	list := strings.TrimPrefix(rest, "notifications/")
	if !changed || !slices.Contains(lists, list) {
		return ""
	}
	return list
}

// Acknowledgement returns the notification that opens the listen with this id.
func Acknowledgement(id JSON, agreed Filter) Message {
	return NewNotification(Acknowledged, Object("notifications", agreed.JSON())).WithMeta(MetaSubscription, id)
}

// ListenResult is the response that ends a listen cleanly.
func ListenResult(id JSON) Message {
	return NewResult(id, Object("resultType", `"complete"`, "_meta", Object(MetaSubscription, id)))
}
