package clientconfig

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// This file holds the rules by which clients pass their own variables on to a server.

// sameVariable compares two names as the system does.
func sameVariable(a, b string) bool {
	return a == b || runtime.GOOS == "windows" && strings.EqualFold(a, b)
}

// among reports whether name is one of those listed for this system.
func among(name, unix, windows string) bool {
	names := unix
	if runtime.GOOS == "windows" {
		names = windows
	}
	return slices.ContainsFunc(strings.Fields(names), func(listed string) bool { return sameVariable(listed, name) })
}

// IsBasic reports whether a variable is one that any program needs. None of them holds a credential.
func IsBasic(name string) bool {
	return slices.Contains([]string{
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "TZ", "TMPDIR",
		"PATHEXT", "SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "TEMP", "TMP", "USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMFILES",
	}, strings.ToUpper(name))
}

func allBut(names ...string) func(name, value string) bool {
	return func(name, _ string) bool { return !slices.Contains(names, name) }
}

// sdkPasses is the default of the TypeScript SDK's stdio client.
func sdkPasses(name, _ string) bool {
	return among(name, "HOME LOGNAME PATH SHELL TERM USER",
		"APPDATA HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE")
}

func codexPasses(name, _ string) bool {
	const certificates = " CODEX_CA_CERTIFICATE SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO " +
		"CARGO_HTTP_CAINFO PIP_CERT BUNDLE_SSL_CA_CERT npm_config_cafile NPM_CONFIG_CAFILE"
	return among(name, "HOME LOGNAME PATH SHELL USER __CF_USER_TEXT_ENCODING LANG LC_ALL TERM TMPDIR TZ"+certificates,
		"PATH PATHEXT USERNAME USERDOMAIN USERPROFILE TEMP TMP SYSTEMROOT SYSTEMDRIVE LOCALAPPDATA"+certificates)
}

// geminiPasses holds back what looks like a credential, by its name or by its value.
func geminiPasses(name, value string) bool {
	name = strings.ToUpper(name)
	switch {
	case strings.HasPrefix(name, "GEMINI_CLI_"):
		return true
	case geminiSecretValue().MatchString(value):
		return false
	}
	return strings.HasPrefix(name, "GIT_CONFIG_") || !geminiSecretName().MatchString(name)
}

var (
	geminiSecretName = lazy(`TOKEN|SECRET|PASSW(OR)?D|KEY|AUTH|CREDENTIAL|CREDS|PRIVATE|CERT|^(CLIENT_ID|DB_URI|CONNECTION_STRING|` +
		`DATABASE_URL|AWS_DEFAULT_REGION|AZURE_(CLIENT|TENANT)_ID|SLACK_WEBHOOK_URL|TWILIO_ACCOUNT_SID|` +
		`GOOGLE_CLOUD_(PROJECT|ACCOUNT)|FIREBASE_PROJECT_ID)$`)
	geminiSecretValue = lazy(`(?i)-----BEGIN ((RSA|OPENSSH|EC|PGP) PRIVATE KEY|CERTIFICATE)-----|(https?|ftp|smtp)://[^:\s]+:[^@\s]+@|` +
		`(gh[pousr]|github_pat)_\w{36}|AIzaSy[\w\\-]{33}|AKIA[A-Z0-9]{16}|eyJ[\w-]*\.[\w-]*\.|[sr]k_(live|test)_[A-Z0-9]{24}|xox[abpr]-[A-Z0-9-]`)
)

// geminiRefuses returns the variables that make a runtime load other code.
func geminiRefuses() []string {
	return strings.Fields(`NODE_OPTIONS NODE_CLI_FLAGS _FORCE_NODE_OPTIONS NODE_PATH ELECTRON_RUN_AS_NODE PYTHONPATH PYTHONSTARTUP
		RUBYOPT RUBYLIB PERL5OPT PERL5LIB PERL5DB LD_PRELOAD LD_AUDIT LD_DEBUG LD_PROFILE LD_LIBRARY_PATH DYLD_INSERT_LIBRARIES
		DYLD_FORCE_FLAT_NAMESPACE DYLD_LIBRARY_PATH DYLD_FRAMEWORK_PATH DYLD_FALLBACK_LIBRARY_PATH DYLD_FALLBACK_FRAMEWORK_PATH
		BASH_ENV ENV JAVA_TOOL_OPTIONS _JAVA_OPTIONS CLASSPATH DOTNET_STARTUP_HOOKS CORECLR_PROFILER_PATH CORECLR_ENABLE_PROFILING`)
}

// lazy compiles pattern at its first use, so that other commands do not pay for it at start.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
