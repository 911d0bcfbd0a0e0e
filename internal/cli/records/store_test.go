package records

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"mcp-bridge/bridge/keep"
)

var sample = keep.Record{
	Saved:        time.Date(2027, 1, 4, 20, 0, 0, 0, time.UTC),
	IgnoresRoots: true,
	Answers: map[string][]string{
		"initialize": {"{\n  \"result\": {}\n}"},
		"tools/list": {`{"result":{"tools":["é"],"nextCursor":"2"}}`, `{"result":{"tools":["b"]}}`},
	},
}

func server(variables ...string) Server {
	return Server{Label: Label{Command: []string{"node"}}, Identity: []string{"/project", "node"}, Variables: variables}
}

func open(folder string, s Server) (*Store, *bytes.Buffer) {
	log := new(bytes.Buffer)
	return Open(folder, s, slog.New(slog.NewTextHandler(log, nil))), log
}

// saved returns a folder that has the sample for the client "a", and that record's path.
func saved(t *testing.T, s Server) (folder, path string) {
	folder = filepath.Join(t.TempDir(), "lazy")
	store, _ := open(folder, s)
	store.Save("a", sample)
	return folder, store.path("a")
}

func isFound(folder string, s Server, client string) bool {
	store, _ := open(folder, s)
	_, found := store.Load(client)
	return found
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRecordComesBackAsItWasSaved(t *testing.T) {
	folder, _ := saved(t, server("A=1", "B=2"))
	store, log := open(folder, server("B=2", "A=1"))
	if got, _ := store.Load("a"); !reflect.DeepEqual(got, sample) || log.Len() > 0 {
		t.Errorf("got %v, and the log %q", got, log)
	}
}

func TestEachPartOfTheKeyCounts(t *testing.T) {
	folder, _ := saved(t, server())
	changes := map[string]func(*Server){
		"identity":         func(s *Server) { s.Identity = []string{"/other", "node"} },
		"words' bounds":    func(s *Server) { s.Identity = []string{"/projectn", "ode"} },
		"variable":         func(s *Server) { s.Variables = []string{"A="} },
		"setting":          func(s *Server) { s.Settings = []string{""} },
		"a file that came": func(s *Server) { s.Stamps = func() map[string]string { return map[string]string{"argument 1": "1"} } },
	}
	for name, change := range changes {
		other := server()
		change(&other)
		if isFound(folder, other, "a") {
			t.Errorf("%s does not count", name)
		}
	}
	if isFound(folder, server(), "b") {
		t.Error("the client does not count")
	}
}

func TestEditAfterTheStartIsAMiss(t *testing.T) {
	s, stamp := server(), "old"
	s.Stamps = func() map[string]string { return map[string]string{"the program": "same", "argument 1": stamp} }
	folder := t.TempDir()
	store, log := open(folder, s)
	store.Load("a")
	stamp = "new"
	store.Save("a", sample)
	if _, found := store.Load("a"); found || !strings.Contains(log.String(), `changed="argument 1"`) {
		t.Fatalf("found: %t; log: %s", found, log)
	}
	store.Save("a", sample)
	if !isFound(folder, s, "a") || len(names(folder)) != 1 {
		t.Errorf("the new record did not replace the old: %v", names(folder))
	}
}

func TestMissNamesTheVariablesOnce(t *testing.T) {
	folder, _ := saved(t, server("SAME=1", "CHANGED=1", "GONE=1"))
	store, log := open(folder, server("SAME=1", "CHANGED=2", "NEW=1"))
	store.Load("a")
	store.Load("a")
	if strings.Count(log.String(), "variables=CHANGED,GONE,NEW ") != 1 {
		t.Errorf("log: %s", log)
	}
}

func TestRecordIsPrivateAndHoldsNoValue(t *testing.T) {
	s := server("PIN=sesame")
	s.Identity, s.Settings = []string{"sesame"}, []string{"sesame"}
	folder, path := saved(t, s)
	text, err := os.ReadFile(path)
	must(t, err)
	h, err := readHeader(path)
	must(t, err)
	if strings.Contains(filepath.Base(path)+string(text), "sesame") || len(h.Variables["PIN"]) != 2 {
		t.Errorf("%s holds %s", path, text)
	}
	for name, want := range map[string]os.FileMode{folder: 0o700, path: 0o600} {
		info, err := os.Stat(name)
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestDamageIsAMiss(t *testing.T) {
	folder, path := saved(t, server())
	whole, err := os.ReadFile(path)
	must(t, err)
	text := string(whole)
	damaged := []string{
		text + "\n",
		strings.Replace(text, `"version":1`, `"version":2`, 1),
		strings.Replace(text, `["b"]`, `["c"]`, 1),
		strings.Replace(text, `"bytes":`, `"bytes":-`, 1),
		strings.Replace(text, `"bytes":`, `"bytes":9999`, 1),
	}
	for length := range len(text) {
		damaged = append(damaged, text[:length])
	}
	for _, text := range damaged {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		if isFound(folder, server(), "a") {
			t.Errorf("loaded %q", text)
		}
	}
}

func TestUnwritableFolderCostsOneLine(t *testing.T) {
	_, file := saved(t, server())
	store, log := open(filepath.Join(file, "lazy"), server())
	store.Save("a", sample)
	store.Save("b", sample)
	store.Drop()
	if _, found := store.Load("a"); found || strings.Count(log.String(), "\n") != 1 {
		t.Errorf("found: %t; log: %s", found, log)
	}
}

func TestDropTakesAllOfOneServer(t *testing.T) {
	folder, _ := saved(t, server("A=1"))
	other := Server{Label: Label{URL: "https://b.test"}, Identity: []string{"https://b.test"}}
	for _, s := range []Server{server("A=2"), other} {
		store, _ := open(folder, s)
		store.Save("b", sample)
	}
	if listed := List(folder); len(listed) != 2 {
		t.Errorf("listed %v", listed)
	}
	store, _ := open(folder, server())
	store.Drop()
	if listed, want := List(folder), []Listed{{other.Label, sample.Saved}}; !reflect.DeepEqual(listed, want) {
		t.Errorf("listed %v", listed)
	}
}

func TestSaveSweepsWhatIsOld(t *testing.T) {
	folder, used := saved(t, server())
	const month = recordLifetime + time.Hour
	ages := map[string]time.Duration{"unused.record": month, "killed.tmp": time.Hour, "recent.record": month / 2, "writing.tmp": 0, "notes.txt": month}
	for name, age := range ages {
		path := filepath.Join(folder, name)
		must(t, os.WriteFile(path, nil, 0o600))
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
	}
	must(t, os.Chtimes(used, time.Time{}, time.Now().Add(-month)))
	store, _ := open(folder, server())
	store.Load("a")
	store.Save("b", sample)
	must(t, os.Remove(used))
	must(t, os.Remove(store.path("b")))
	if left := strings.Join(names(folder), " "); left != "notes.txt recent.record writing.tmp" {
		t.Errorf("left: %s", left)
	}
}

func TestReadersSeeOnlyWholeRecords(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows may refuse to open a file while it is replaced, which is a miss")
	}
	folder, _ := saved(t, server())
	var copies sync.WaitGroup
	for i := range 50 {
		copies.Go(func() {
			store, log := open(folder, server())
			answer := strings.Repeat(fmt.Sprint(i), 1000*i)
			store.Save("a", keep.Record{Answers: map[string][]string{"tools/list": {answer}}})
			if _, found := store.Load("a"); !found || log.Len() > 0 {
				t.Errorf("found: %t; log: %s", found, log)
			}
		})
	}
	copies.Wait()
	if len(names(folder)) != 1 {
		t.Errorf("files: %v", names(folder))
	}
}

func TestEqualAnswersShareTheirMemory(t *testing.T) {
	folder, _ := saved(t, server())
	store, _ := open(folder, server())
	store.Save("b", sample)
	a, _ := store.Load("a")
	b, _ := store.Load("b")
	if unsafe.StringData(a.Answers["tools/list"][0]) != unsafe.StringData(b.Answers["tools/list"][0]) {
		t.Error("each has its own copy")
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, tools := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint(tools, " tools"), func(b *testing.B) {
			folder, s := b.TempDir(), server(os.Environ()...)
			store, _ := open(folder, s)
			store.Save("a", keep.Record{Answers: map[string][]string{"tools/list": {strings.Repeat("x", 500*tools)}}})
			for b.Loop() {
				if !isFound(folder, s, "a") {
					b.Fatal("a miss")
				}
			}
		})
	}
}
