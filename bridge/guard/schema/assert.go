package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"mcp-bridge/framing"
)

// assert applies a keyword that holds no schema. Most such keywords concern one type, and let values
// of other types pass.
func (r *validation) assert(k keyword, v framing.JSON) *fault {
	switch {
	case k.name == "type":
		return unless(r.hasType(v, k.value), "must be of type", k)
	case k.name == "const":
		return unless(r.normal(v) == r.normal(k.value), "must be", k)
	case k.name == "enum":
		want := r.normal(v)
		return unless(!every(k.value, func(item framing.JSON) bool { return r.normal(item) != want }), "must be one of", k)

	case v.IsNumber() && k.name == "minimum":
		return unless(r.compare(v, k.value) >= 0, "must be at least", k)
	case v.IsNumber() && k.name == "maximum":
		return unless(r.compare(v, k.value) <= 0, "must be at most", k)
	case v.IsNumber() && k.name == "exclusiveMinimum":
		return unless(r.compare(v, k.value) > 0, "must be more than", k)
	case v.IsNumber() && k.name == "exclusiveMaximum":
		return unless(r.compare(v, k.value) < 0, "must be less than", k)
	case v.IsNumber() && k.name == "multipleOf":
		return unless(new(big.Rat).Quo(r.number(v), r.number(k.value)).IsInt(), "must be a multiple of", k)

	case v.IsString() && (k.name == "minLength" || k.name == "maxLength"):
		return r.assertSize(k, utf8.RuneCountInString(v.Text()))
	case v.IsString() && k.name == "pattern":
		return unless(r.matches(k.value.Text(), v.Text()), "must match the pattern", k)

	case v.IsArray() && (k.name == "minItems" || k.name == "maxItems"):
		size := 0
		for range v.Items() {
			size++
		}
		return r.assertSize(k, size)
	case v.IsArray() && k.name == "uniqueItems" && k.value == "true":
		return r.assertUnique(v)

	case v.IsObject() && (k.name == "minProperties" || k.name == "maxProperties"):
		return r.assertSize(k, len(keysOf(v)))
	case v.IsObject() && k.name == "required":
		return require(k.value, keysOf(v))
	case v.IsObject() && (k.name == "dependentRequired" || k.name == "dependencies"):
		keys := keysOf(v)
		for key, names := range k.value.Members() {
			if f := require(names, keys); f != nil && keys[key] {
				return f
			}
		}
	}
	return nil
}

func (r *validation) hasType(v, types framing.JSON) bool {
	switch {
	case types.IsArray():
		return !every(types, func(name framing.JSON) bool { return !r.hasType(v, name) })
	case types.Text() == "integer":
		return v.IsNumber() && (!strings.ContainsAny(string(v), ".eE") || r.number(v).IsInt())
	}
	return v.Type() == types.Text()
}

func (r *validation) assertUnique(array framing.JSON) *fault {
	seen := map[string]bool{}
	for item := range array.Items() {
		text := r.normal(item)
		if seen[text] {
			return &fault{reason: "must not hold the same item twice"}
		}
		seen[text] = true
	}
	return nil
}

func keysOf(object framing.JSON) map[string]bool {
	keys := map[string]bool{}
	for key := range object.Members() {
		keys[key] = true
	}
	return keys
}

func require(names framing.JSON, keys map[string]bool) *fault {
	for name := range names.Items() {
		if !keys[name.Text()] {
			return &fault{path: []string{escape(name.Text())}, reason: "is required"}
		}
	}
	return nil
}

func (r *validation) assertSize(k keyword, size int) *fault {
	order := r.compare(framing.Int(int64(size)), k.value)
	if strings.HasPrefix(k.name, "min") {
		return unless(order >= 0, "must have a size of at least", k)
	}
	return unless(order <= 0, "must have a size of at most", k)
}

func (r *validation) matches(pattern, text string) bool {
	if r.spent() {
		return false
	}
	ok, err := r.patterns[pattern].MatchString(text)
	if err != nil {
		r.giveUp(fmt.Errorf("matching the pattern %.100q takes too much work", pattern))
	}
	return ok
}

func (r *validation) compare(a, b framing.JSON) int {
	x, errX := strconv.Atoi(string(a))
	y, errY := strconv.Atoi(string(b))
	if errX == nil && errY == nil {
		return cmp.Compare(x, y)
	}
	return r.number(a).Cmp(r.number(b))
}

func (r *validation) number(v framing.JSON) *big.Rat {
	x, ok := exact(v)
	if !ok {
		r.giveUp(errors.New("a number in it has too many digits to check"))
		return new(big.Rat)
	}
	return x
}

// exact reads a number without rounding, so that 0.07 is a multiple of 0.01. It reports false for
// numbers that would take long to read, such as 1e999999.
func exact(v framing.JSON) (*big.Rat, bool) {
	if !v.IsNumber() || len(v) > 400 {
		return nil, false
	}
	if i := strings.IndexAny(string(v), "eE"); i >= 0 && len(strings.TrimLeft(string(v[i+1:]), "+-0")) > 3 {
		return nil, false
	}
	return new(big.Rat).SetString(string(v))
}

// normal returns a text that is the same for equal values: 1.0 equals 1, and the order of
// members does not count.
func (r *validation) normal(v framing.JSON) string {
	var parts []string
	switch {
	case r.spent():
		return ""
	case v.IsNumber():
		return r.number(v).RatString()
	case v.IsArray():
		for item := range v.Items() {
			parts = append(parts, r.normal(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case v.IsObject():
		for key, value := range v.Members() {
			parts = append(parts, strconv.Quote(key)+":"+r.normal(value))
		}
		slices.Sort(parts)
		return "{" + strings.Join(parts, ",") + "}"
	}
	return string(v.Canonical())
}
