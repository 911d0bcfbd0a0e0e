package check

import (
	"slices"
	"strings"
)

// shortSwitches matches short flags of "docker run" that take no value, alone or together as in -it.
var shortSwitches = lazy(`^-[ditPq]+$`)

// checkContainer finds a "docker run" or "docker exec" whose stdin and stdout would not carry messages.
func (e entry) checkContainer(c serverCommand) {
	args := c.args
	if len(args) > 0 && args[0].text == "container" {
		args = args[1:]
	}
	runsContainer := slices.Contains([]string{"docker", "podman", "nerdctl"}, c.program)
	if !runsContainer || len(args) == 0 || args[0].text != "run" && args[0].text != "exec" {
		return
	}
	verb, switches := args[0], containerSwitches(args[1:])
	switch {
	case strings.Contains(switches, "t"):
		e.add(Error, "container-stdio", verb.written, "-t asks for a terminal, and a client gives the server pipes", "write -i in place of -it or -t")
	case strings.Contains(switches, "d"):
		e.add(Error, "container-stdio", verb.written, "-d detaches the container from the client", "remove it")
	case !strings.Contains(switches, "i"):
		e.add(Error, "container-stdio", verb.written, "without -i, the container gets none of the client's messages", "add -i after "+verb.text)
	}
}

// containerSwitches returns the short letters of the switches that come before the image.
func containerSwitches(args []argument) (letters string) {
	long := map[string]string{
		"--interactive": "i", "--tty": "t", "--detach": "d", "--rm": "", "--init": "", "--privileged": "", "--read-only": "", "--quiet": "",
	}
	wantsValue := false
	for _, arg := range args {
		letter, isLong := long[strings.TrimSuffix(arg.text, "=true")]
		isFlag := strings.HasPrefix(arg.text, "-")
		switch {
		case isLong:
			letters += letter
		case shortSwitches().MatchString(arg.text):
			letters += arg.text[1:]
		case !isFlag && !wantsValue:
			return letters
		}
		wantsValue = isFlag && !isLong && !shortSwitches().MatchString(arg.text) && !strings.Contains(arg.text, "=")
	}
	return letters
}
