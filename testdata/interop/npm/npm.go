// Package npm readies the Node programs that the interop suite and the benchmark run.
// Start at Install.
package npm

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Install puts Node 22 or later on this process's PATH, and installs the packages that dir's
// lock file names, unless they are there already.
func Install(dir string) error {
	if err := findNode(); err != nil {
		return err
	}
	lock, err := os.ReadFile(filepath.Join(dir, "package-lock.json"))
	if err != nil {
		return err
	}
	stamp := filepath.Join(dir, "node_modules", ".installed-lock.json")
	if installed, _ := os.ReadFile(stamp); bytes.Equal(installed, lock) {
		return nil
	}
	ci := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	ci.Dir = dir
	if out, err := ci.CombinedOutput(); err != nil {
		return fmt.Errorf("npm ci in %s: %w\n%s", dir, err, out)
	}
	return os.WriteFile(stamp, lock, 0o644)
}

// findNode prefers the copy that .ci/run installs to the system's.
func findNode() error {
	if cache, err := os.UserCacheDir(); err == nil {
		bin := filepath.Join(cache, "mcp-bridge", "node", "bin")
		if err := os.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
			return err
		}
	}
	if err := exec.Command("node", "-e", "process.exit(parseInt(process.versions.node) >= 22 ? 0 : 1)").Run(); err != nil {
		return fmt.Errorf("found no Node 22 or later: %w\nhint: put one on PATH, or run \".ci/run setup\"", err)
	}
	return nil
}

// Isolated returns a command line that runs argv in a network namespace holding only loopback,
// for programs that listen on every interface. Where the system refuses, it returns argv and false.
func Isolated(argv ...string) ([]string, bool) {
	wrapper := []string{"unshare", "--map-root-user", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}
	if exec.Command(wrapper[0], append(wrapper[1:], "true")...).Run() != nil {
		return argv, false
	}
	return append(wrapper, argv...), true
}
