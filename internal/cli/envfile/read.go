package envfile

import (
	"fmt"
	"io"
	"os"
)

// ReadSmall reads a file of keys. Its name may be a mistake, or that of a pipe, so the size is bounded.
func ReadSmall(path string) (string, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(text) > limit {
		return "", fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return string(text), err
}
