package framing

import (
	"math"
	"math/bits"
)

// MaxDepth is the deepest nesting of objects and arrays that a message may have.
const MaxDepth = 1000

// Each scan function checks one piece of JSON (RFC 8259) that starts at t[i], and
// returns the offset after it. A negative result is a fault: tooDeep, or else the
// complement of the offending offset.
const tooDeep = math.MinInt

// A visitor scans the value at offset at, which belongs to the quoted key.
type visitor func(key JSON, at int) int

func scanValue(t string, i, depth int) int {
	switch byteAt(t, i) {
	case '"':
		return scanString(t, i)
	case '{':
		return scanObject(t, i, depth+1, nil)
	case '[':
		return scanArray(t, i, depth+1, nil)
	case 't':
		return scanWord(t, i, "true")
	case 'f':
		return scanWord(t, i, "false")
	case 'n':
		return scanWord(t, i, "null")
	}
	return scanNumber(t, i)
}

func scanObject(t string, i, depth int, visit visitor) int {
	if depth > MaxDepth {
		return tooDeep
	}
	i = skipSpace(t, i+1)
	if byteAt(t, i) == '}' {
		return i + 1
	}
	for byteAt(t, i) == '"' {
		keyEnd := scanString(t, i)
		if keyEnd < 0 {
			return keyEnd
		}
		colon := skipSpace(t, keyEnd)
		if byteAt(t, colon) != ':' {
			return ^colon
		}
		if at := skipSpace(t, colon+1); visit == nil {
			i = scanValue(t, at, depth)
		} else {
			i = visit(JSON(t[i:keyEnd]), at)
		}
		if i < 0 {
			return i
		}
		i = skipSpace(t, i)
		if byteAt(t, i) != ',' {
			return scanWord(t, i, "}")
		}
		i = skipSpace(t, i+1)
	}
	return ^i
}

func scanArray(t string, i, depth int, visit visitor) int {
	if depth > MaxDepth {
		return tooDeep
	}
	i = skipSpace(t, i+1)
	if byteAt(t, i) == ']' {
		return i + 1
	}
	for {
		if visit == nil {
			i = scanValue(t, i, depth)
		} else {
			i = visit("", i)
		}
		if i < 0 {
			return i
		}
		i = skipSpace(t, i)
		if byteAt(t, i) != ',' {
			return scanWord(t, i, "]")
		}
		i = skipSpace(t, i+1)
	}
}

// scanString checks a string. Most of the time for a large message is spent here, so it looks at 8
// bytes at once, and at 64 once the string has proved long.
func scanString(t string, i int) int {
	long := i + blockSize
	for i++; i < len(t); {
		if i > long {
			i = skipBlocks(t, i)
			long = i + blockSize
		}
		if i+8 <= len(t) {
			marks := specialBytes(t[i : i+8])
			if marks == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(marks) / 8
		}
		switch c := t[i]; {
		case c == '"':
			return i + 1
		case c == '\\' && shortEscape[byteAt(t, i+1)]:
			i += 2
		case c == '\\' && byteAt(t, i+1) == 'u' && i+6 <= len(t) && isHex(t[i+2:i+6]):
			i += 6
		case c == '\\' || c < ' ':
			return ^i
		default:
			i++
		}
	}
	return ^len(t)
}

const blockSize = 64

// skipBlocks passes over plain text and short escapes such as \n, a block at a time. It stops before
// anything else, and before the end of t. It builds a mask with one bit for each byte of the block, so
// it finds the escapes without a search.
func skipBlocks(t string, i int) int {
	for i+blockSize+1 < len(t) {
		block, next := t[i:i+blockSize+1], blockSize
		var marks uint64
		for at := 0; at < blockSize; at += 8 {
			const gather = 0x0002040810204081 // moves the eight high bits into the top byte
			marks = marks>>8 | specialBytes(block[at:at+8])*gather&(0xff<<56)
		}
		for marks != 0 {
			at := bits.TrailingZeros64(marks)
			if block[at] != '\\' || !shortEscape[block[at+1]] {
				return i + at
			}
			marks &^= 0b11 << at
			next = max(next, at+2)
		}
		i += next
	}
	return i
}

// specialBytes sets the high bit of each of eight bytes that is a quote, a backslash or a control
// character. It may also set it for the byte after such a one.
func specialBytes(s string) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	w := word(s)
	// XOR with 2 moves the quote next to the control characters: one test finds both.
	return ((w ^ ones*2) - ones*0x21 | ((w ^ ones*'\\') - ones)) &^ w & highs
}

var shortEscape = [256]bool{'"': true, '\\': true, '/': true, 'b': true, 'f': true, 'n': true, 'r': true, 't': true}

// word returns the first eight bytes of s as a little-endian number. It compiles to one load.
func word(s string) uint64 {
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

func isHex(s string) bool {
	for i := range len(s) {
		if c := s[i]; c-'0' > 9 && c|0x20-'a' > 5 {
			return false
		}
	}
	return true
}

func scanNumber(t string, i int) int {
	if byteAt(t, i) == '-' {
		i++
	}
	if byteAt(t, i) == '0' {
		i++
	} else {
		i = scanDigits(t, i)
	}
	if byteAt(t, i) == '.' {
		i = scanDigits(t, i+1)
	}
	if byteAt(t, i)|0x20 == 'e' {
		i++
		if byteAt(t, i) == '+' || byteAt(t, i) == '-' {
			i++
		}
		i = scanDigits(t, i)
	}
	return i
}

func scanDigits(t string, i int) int {
	end := i
	for byteAt(t, end)-'0' <= 9 {
		end++
	}
	if end == i {
		return ^i
	}
	return end
}

func scanWord(t string, i int, word string) int {
	if end := i + len(word); end <= len(t) && t[i:end] == word {
		return end
	}
	return ^i
}

func skipSpace(t string, i int) int {
	for i < len(t) && isSpace(t[i]) {
		i++
	}
	return i
}

func isSpace(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t')
}

// byteAt returns t[i], or zero if i is outside t. No rule of the grammar accepts a zero byte.
func byteAt(t string, i int) byte {
	if uint(i) < uint(len(t)) {
		return t[i]
	}
	return 0
}
