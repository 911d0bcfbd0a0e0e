package interop

// Scenarios that the suite does not score but the bridge must pass. The server's are listed by
// revision and Go SDK version.
var (
	unscoredClientScenarios = []string{"json-schema-2020-12-preservation", "auth/client-credentials-basic"}
	unscoredServerScenarios = map[string][]string{
		"2025-11-25 v1.8.0": {"server-session-lifecycle", "json-schema-2020-12"},
		"2026-07-28 v1.8.0": {"json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"},
		"2026-07-28 v1.6.1": {"json-schema-2020-12", "http-header-validation"},
	}
)

// failsAroundLegacyServer is what the modern server set fails around the Go SDK's v1.6.1 server.
var failsAroundLegacyServer = map[string]shortfall{}

// failsWithOtherDriver is what a revision's client set fails with a driver of the other era.
var failsWithOtherDriver = map[string]shortfall{}
