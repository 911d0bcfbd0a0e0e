package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"mcp-bridge/framing"
)

const (
	maxTime  = 2 * time.Second
	maxDepth = 1000 // schemas inside one another, through references too
)

var errTooMuch = errors.New("checking it against the schema takes too much work")

// Validate says where and how value breaks the schema, or why that cannot be decided.
// The error names keys, but quotes no value.
func (s *Schema) Validate(value framing.JSON) error { return s.validate(value, false) }

// ValidateArguments is Validate, but also refuses a key that differs from a declared one
// only in letter case: the schema would not check it, yet some servers would read it.
func (s *Schema) ValidateArguments(value framing.JSON) error { return s.validate(value, true) }

func (s *Schema) validate(value framing.JSON, exactCase bool) error {
	r := validation{Schema: s, exactCase: exactCase, deadline: time.Now().Add(maxTime)}
	f := r.check(s.root, value, nil)
	switch {
	case r.undecided != nil:
		return r.undecided
	case f == nil:
		return nil
	case len(f.path) == 0:
		return fmt.Errorf("at the top level: %s", f.reason)
	}
	slices.Reverse(f.path)
	return fmt.Errorf("at %.200q: %s", "/"+strings.Join(f.path, "/"), f.reason)
}

// A validation is the check of one value.
type validation struct {
	*Schema
	exactCase bool // a key must be spelled as its property is
	deadline  time.Time
	stack     []*subschema // the subschemas being checked, outermost first
	undecided error        // ends the check; unlike a fault, "not" cannot turn it into a pass
}

// A fault is where and how a value breaks its schema.
type fault struct {
	path   []string // from the value upwards
	reason string
}

// unless returns a fault if ok is false.
func unless(ok bool, reason string, k keyword) *fault {
	if ok {
		return nil
	}
	return &fault{reason: fmt.Sprintf("%s %.200s", reason, k.value)}
}

func (r *validation) giveUp(err error) *fault {
	if r.undecided == nil {
		r.undecided = err
	}
	return &fault{}
}

// spent reports whether the check has been given up. It gives up itself once the time or the depth has
// run out.
func (r *validation) spent() bool {
	if len(r.stack) > maxDepth || time.Until(r.deadline) < 0 {
		r.giveUp(errTooMuch)
	}
	return r.undecided != nil
}

// evaluated holds the positions of the members or items that some keyword has checked.
// It is nil where no keyword needs to know.
type evaluated map[int]bool

// check checks v against n. If it passes, what was evaluated is added to outer.
func (r *validation) check(n *subschema, v framing.JSON, outer evaluated) *fault {
	if r.spent() || n.text == "false" {
		return &fault{reason: "is not allowed"}
	}
	r.stack = append(r.stack, n)
	defer func() { r.stack = r.stack[:len(r.stack)-1] }()
	var seen evaluated
	if r.tracks {
		seen = evaluated{}
	}
	for _, k := range n.keywords {
		if f := r.assert(k, v); f != nil {
			return f
		}
		if f := r.combine(n, k, v, seen); f != nil {
			return f
		}
	}
	f := r.checkInside(n, v, seen)
	if f == nil && outer != nil {
		maps.Copy(outer, seen)
	}
	return f
}

// combine applies the keywords that check v itself against other schemas.
func (r *validation) combine(n *subschema, k keyword, v framing.JSON, seen evaluated) *fault {
	switch k.name {
	case "$ref", "allOf":
		return r.checkAll(k.subs, v, seen)
	case "$dynamicRef":
		return r.check(r.dynamicTarget(k), v, seen)
	case "anyOf", "oneOf":
		return r.choose(k, v, seen)
	case "not":
		return unless(r.check(k.subs[0], v, nil) != nil, "must not match", k)
	case "if":
		if r.check(k.subs[0], v, seen) == nil {
			return r.checkAll(n.get("then").subs, v, seen)
		}
		return r.checkAll(n.get("else").subs, v, seen)
	case "dependentSchemas", "dependencies":
		for key := range v.Members() {
			if sub := k.named[key]; sub != nil {
				if f := r.check(sub, v, seen); f != nil {
					return f
				}
			}
		}
	}
	return nil
}

func (r *validation) checkAll(nodes []*subschema, v framing.JSON, seen evaluated) *fault {
	for _, n := range nodes {
		if f := r.check(n, v, seen); f != nil {
			return f
		}
	}
	return nil
}

// choose applies anyOf or oneOf. If no alternative matches, it returns the fault of the one that got
// deepest into v, since that one was most likely meant.
func (r *validation) choose(k keyword, v framing.JSON, seen evaluated) *fault {
	matches, furthest := 0, &fault{}
	for _, sub := range k.subs {
		if f := r.check(sub, v, seen); f == nil {
			matches++
		} else if len(f.path) > len(furthest.path) {
			furthest = f
		}
	}
	switch {
	case matches > 0:
		return unless(matches == 1 || k.name == "anyOf", "must match only one of", k)
	case len(furthest.path) > 0:
		return furthest
	}
	return unless(false, "must match one of", k)
}

// dynamicTarget resolves a $dynamicRef. Among the resources being checked, it prefers the outermost
// that has the same dynamic anchor.
func (r *validation) dynamicTarget(k keyword) *subschema {
	_, anchor, _ := strings.Cut(k.value.Text(), "#")
	isAnchor := func(n *subschema) bool {
		return n != nil && anchor != "" && n.get("$dynamicAnchor").value.Text() == anchor
	}
	for _, outer := range r.stack {
		if target := r.located[outer.base+"#"+anchor]; isAnchor(target) && isAnchor(k.subs[0]) {
			return target
		}
	}
	return k.subs[0]
}

func (r *validation) checkInside(n *subschema, v framing.JSON, seen evaluated) *fault {
	switch {
	case len(n.keywords) == 0:
	case v.IsObject():
		return r.checkMembers(n, v, seen)
	case v.IsArray():
		return r.checkItems(n, v, seen)
	}
	return nil
}

func (r *validation) checkMembers(n *subschema, object framing.JSON, seen evaluated) *fault {
	properties, i := n.get("properties").named, 0
	for key, value := range object.Members() {
		var subs []*subschema
		if sub := properties[key]; sub != nil {
			subs = append(subs, sub)
		} else if r.exactCase {
			r.checkCase(key, properties)
		}
		for pattern, sub := range n.get("patternProperties").named {
			if r.matches(pattern, key) {
				subs = append(subs, sub)
			}
		}
		if subs == nil {
			subs = n.get("additionalProperties").subs
		}
		if subs == nil && !seen[i] {
			subs = n.get("unevaluatedProperties").subs
		}
		f := r.checkChild(subs, value, i, seen)
		if names := n.get("propertyNames"); f == nil && names.subs != nil {
			f = unless(r.check(names.subs[0], framing.Quote(key), nil) == nil, "its name must match", names)
		}
		if f != nil {
			f.path = append(f.path, escape(key))
			return f
		}
		i++
	}
	return nil
}

func (r *validation) checkCase(key string, properties map[string]*subschema) {
	for declared := range properties {
		if strings.EqualFold(key, declared) {
			r.giveUp(fmt.Errorf("the key %.100q must be spelled %.100q", key, declared))
		}
	}
}

func (r *validation) checkItems(n *subschema, array framing.JSON, seen evaluated) *fault {
	prefix, rest := n.get("prefixItems").subs, n.get("items").subs
	if n.get("items").value.IsArray() {
		prefix, rest = rest, n.get("additionalItems").subs
	}
	contains, contained, i := n.get("contains"), 0, 0
	for item := range array.Items() {
		if contains.subs != nil && r.checkChild(contains.subs, item, i, seen) == nil {
			contained++
		}
		subs := rest
		if i < len(prefix) {
			subs = prefix[i : i+1]
		}
		if subs == nil && !seen[i] {
			subs = n.get("unevaluatedItems").subs
		}
		if f := r.checkChild(subs, item, i, seen); f != nil {
			f.path = append(f.path, fmt.Sprint(i))
			return f
		}
		i++
	}
	if contains.subs == nil {
		return nil
	}
	least, most := n.get("minContains").value.Or("1"), n.get("maxContains").value
	count := framing.Int(int64(contained))
	return unless(r.compare(count, least) >= 0 && (most == "" || r.compare(count, most) <= 0),
		"has too few or too many items that match", contains)
}

func (r *validation) checkChild(subs []*subschema, child framing.JSON, position int, seen evaluated) *fault {
	if r.spent() {
		return &fault{}
	}
	f := r.checkAll(subs, child, nil)
	if f == nil && subs != nil && seen != nil {
		seen[position] = true
	}
	return f
}
