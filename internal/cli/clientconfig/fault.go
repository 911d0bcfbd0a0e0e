package clientconfig

import (
	"fmt"
	"slices"

	"mcp-bridge/framing"
)

// A Place is a position in a file. Lines and columns count characters, from 1.
type Place struct {
	Path         string
	Line, Column int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.Path
	}
	return fmt.Sprintf("%s:%d:%d", p.Path, p.Line, p.Column)
}

// A Weight says who can run an entry in spite of a fault.
type Weight int

// The weights. Only a Doubtful fault lets serve run the entry.
const (
	Doubtful   Weight = iota // both its client and serve can, though perhaps not as it was meant
	ClientOnly               // only its client can
	Unsure                   // its client may, in its own environment or by a rule that is not confirmed
	Fatal                    // neither can
)

// A Fault is something amiss in a file. It never quotes a value, which could be a secret.
type Fault struct {
	Weight     Weight
	Code       string // a fixed name for this kind of fault
	Place      Place
	Cause, Fix string
}

func (f *Fault) Error() string { return fmt.Sprintf("%s: %s", f.Place, f.Cause) }

// Unwrap offers the fix as a hint.
func (f *Fault) Unwrap() error { return framing.Failf("%s", f.Cause).WithHint("%s", f.Fix) }

func syntaxFault(place Place, cause, fix string) *Fault {
	return &Fault{Fatal, "syntax", place, cause, fix}
}

// newFault returns a fault at path. If the file's client is only a guess, the fault is at most Unsure,
// since that client's rules may not apply.
func (f *File) newFault(weight Weight, code string, path []string, cause, fix string) *Fault {
	if f.Guessed {
		weight = min(weight, Unsure)
	}
	if f.Guessed && slices.Contains([]string{"entry", "structure", "unknown-key", "unset-variable"}, code) {
		fix = "for serve --config, " + fix // the file's own client may accept it as it is
	}
	return &Fault{weight, code, f.doc.placeOf(path...), cause, fix}
}

func (f *File) fault(weight Weight, code string, path []string, cause, fix string) {
	f.Faults = append(f.Faults, f.newFault(weight, code, path, cause, fix))
}

// fatalIf returns Fatal if the client is confirmed to have the rule that was broken, and otherwise Unsure.
func fatalIf(confirmed bool) Weight {
	if confirmed {
		return Fatal
	}
	return Unsure
}
