package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/interop/npm"
	"mcp-bridge/testdata/kit"
)

// A project is a server on an official SDK, as its author would lay it out. Its tool "version" answers
// with the value in a second source file, which is the one that gets saved.
type project struct {
	files     map[string]string
	saved     string // the name of that file
	source    string // its content, with a %s for the value
	build     string
	command   []string
	complaint string // what the compiler says of the value `"a" +* (`
}

func typeScriptProject(t *testing.T, dir string) project {
	if err := npm.Install("develop"); err != nil {
		t.Fatal(err)
	}
	interop := filepath.Join(kit.Root(), "testdata", "interop")
	if err := os.Symlink(filepath.Join(interop, "node_modules"), filepath.Join(dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	return project{
		files: map[string]string{
			".gitignore":    "node_modules\ndist\n",
			"package.json":  `{"type":"module"}`,
			"tsconfig.json": `{"compilerOptions":{"module":"nodenext","rootDir":"src","outDir":"dist","skipLibCheck":true,"sourceMap":true}}`,
			"src/index.ts": `import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { version } from './version.js';
serveStdio(() => {
  const server = new McpServer({ name: 'project', version: '1' });
  server.registerTool('version', {}, () => ({ content: [{ type: 'text', text: version }] }));
  return server;
});
`,
		},
		saved: "src/version.ts", source: "export const version: string = %s;\n", complaint: "\nsrc/version.ts(1,",
		build: `"` + filepath.Join(interop, "develop", "node_modules", ".bin", "tsc") + `"`, command: []string{"node", "dist/index.js"},
	}
}

func pythonProject(t *testing.T, _ string) project {
	return project{
		files: map[string]string{"server.py": `from mcp.server.fastmcp import FastMCP
from value import VALUE
server = FastMCP("project", log_level="ERROR")
@server.tool()
def version() -> str:
    return VALUE
server.run()
`},
		saved: "value.py", source: "VALUE = %s\n", complaint: "\nSyntaxError: ",
		build: `"` + python(t) + `" -m compileall -q -f .`, command: []string{python(t), "server.py"},
	}
}

func goProject(t *testing.T, _ string) project {
	files := map[string]string{".gitignore": "/server\n", "main.go": `package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "project"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "version"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: version}}}, nil, nil
	})
	server.Run(context.Background(), &mcp.StdioTransport{})
}
`}
	for _, name := range []string{"go.mod", "go.sum"} { // ours name the SDK, which so needs no download
		text, err := os.ReadFile(filepath.Join(kit.Root(), name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	return project{
		files: files, saved: "version.go", source: "package main\n\nconst version = %s\n", complaint: "\n./version.go:",
		build: "go build -ldflags=-s -o server .", command: []string{"./server"},
	}
}

// saveIn writes in place, as a coding agent does.
func saveIn(t *testing.T, dir, name, text string) {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestSaveThenCall(t *testing.T) {
	for language, newProject := range map[string]func(*testing.T, string) project{"typescript": typeScriptProject, "python": pythonProject, "go": goProject} {
		t.Run(language, func(t *testing.T) {
			dir := t.TempDir()
			p := newProject(t, dir)
			for name, text := range p.files {
				saveIn(t, dir, name, text)
			}
			save := func(value string) { saveIn(t, dir, p.saved, fmt.Sprintf(p.source, value)) }
			save(`"v000"`)
			flags := []string{"--watch", dir, "--dir", dir, "--build", "echo one more build; " + p.build, "--"}
			server := kit.Serve(t, append(flags, p.command...)...)
			c := server.Dial(kit.Legacy).Open()

			rounds := kit.Size(3, 200)
			for n := range rounds {
				value := fmt.Sprintf("v%03d", n+1) // each has the size of the one before
				save(`"` + value + `"`)
				kit.Equal(t, "the code that ran", c.Tool("version", "{}").Text(), value)
			}

			call := []string{"call", "version", server.URL, "--header", "Authorization:Bearer " + kit.Token}
			save(`"a" +* (`)
			_, stderr, status := kit.Run(t, call...)
			kit.Equal(t, "exit status", status, 1)
			kit.Holds(t, strings.ReplaceAll(stderr, "\n  ", "\n"), "the build failed", p.complaint)
			save(`"mended"`)
			stdout, _, _ := kit.Run(t, call...)
			kit.Equal(t, "the code that ran", stdout, "mended\n")

			server.Stop()
			kit.Equal(t, "builds", strings.Count(server.Stderr(), "one more build\n"), 1+rounds+2)
		})
	}
}

func TestAPythonTracebackReachesCallOnItsOwnLines(t *testing.T) {
	dir := t.TempDir()
	saveIn(t, dir, "server.py", "import nothing_of_the_kind\n")
	server := kit.Serve(t, "--watch", dir, "--dir", dir, "--", python(t), "server.py")
	_, stderr, _ := kit.Run(t, "call", server.URL, "--header", "Authorization:Bearer "+kit.Token)
	kit.Holds(t, stderr, "\n  Traceback (most recent call last):\n", "\n  ModuleNotFoundError: ")
	server.Stop()
	kit.Lacks(t, stderr+server.Stderr(), `\n`, "may have run")
}

// Each server of these SDKs sends its log, and asks for a form whose values it checks.
func TestCallAnswersTheSDKsForms(t *testing.T) {
	dir := t.TempDir()
	saveIn(t, dir, "server.py", `from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel
class Booking(BaseModel):
    name: str
    seats: int = 2
server = FastMCP("forms", log_level="ERROR")
@server.tool()
async def book(ctx: Context) -> str:
    await ctx.info("asking now")
    answer = await ctx.elicit("Who?", Booking)
    return f"{answer.data.name!r} {answer.data.seats!r}"
server.run()
`)
	stdout, stderr, _ := kit.Run(t, "call", "book", "--answer", "name=007", "--answer", "seats=4", "--", python(t), filepath.Join(dir, "server.py"))
	kit.Equal(t, "stdout", stdout, "'007' 4\n")
	kit.Holds(t, stderr, "[info] asking now\n")

	stdout, _, status := kit.Run(t, "call", "trigger-elicitation-request", "--answer", "name=Ada", "--answer", "integer=7", "--", npmBin(t, "mcp-server-everything"))
	kit.Equal(t, "exit status", status, 0)
	kit.Holds(t, stdout, `"name": "Ada"`, `"integer": 7`)
}

func TestCallPrintsAllOfANodeServersResultIntoASharedPipe(t *testing.T) {
	script := `"$0" call echo message="$2" -- "$1" 2>&1 | { sleep 3; cat; }` // the reader is late, so the pipe fills
	text := strings.Repeat("y", 100_000)
	cmd := kit.Command(t)
	cmd.Path, cmd.Args = "/bin/sh", []string{"sh", "-c", script, cmd.Path, npmBin(t, "mcp-server-everything"), text}
	p := kit.Launch(t, cmd)
	p.Wait()
	kit.Equal(t, "the result is whole", strings.Contains(p.Stdout(), text), true)
}

// Python takes its cached bytecode for current if the source has the same size, and the same time in whole seconds.
func TestPythonRunsASaveFromTheSameSecond(t *testing.T) {
	dir, second := t.TempDir(), time.Now().Add(-time.Minute).Truncate(time.Second)
	p := pythonProject(t, dir)
	save := func(n int) {
		saveIn(t, dir, p.saved+"~", fmt.Sprintf(`VALUE = "v%d"`, n))
		path, at := filepath.Join(dir, p.saved), second.Add(time.Duration(n)*time.Millisecond)
		if err := errors.Join(os.Chtimes(path+"~", at, at), os.Rename(path+"~", path)); err != nil {
			t.Fatal(err)
		}
	}
	saveIn(t, dir, "server.py", p.files["server.py"])
	save(1)
	c := kit.Connect(t, kit.Legacy, append([]string{"--env", "PYTHONDONTWRITEBYTECODE=", "--watch", dir, "--dir", dir, "--"}, p.command...)...).Open()
	save(2)
	kit.Equal(t, "the code that ran", c.Tool("version", "{}").Text(), "v2")
}
