package route

import "regexp/syntax"

// MaxProgramSize bounds the sum of ProgramSize over one list. Any tenant can write such a list.
const MaxProgramSize = 16 << 10

// ProgramSize estimates what a Go regular expression compiles to, in which repeats are written out.
func ProgramSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	for _, sub := range tree.Sub {
		size += ProgramSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return size
}
