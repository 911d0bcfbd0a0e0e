package interop

// Scenarios that the suite does not score but the bridge must pass. The server's are listed by
// revision and Go SDK version.
var (
	unscoredClientScenarios = []string{"json-schema-2020-12-preservation", "auth/client-credentials-basic", "auth/2025-03-26-oauth-endpoint-fallback"}
	unscoredServerScenarios = map[string][]string{
		"2025-11-25 v1.9.1": {"server-session-lifecycle", "json-schema-2020-12"},
		"2026-07-28 v1.9.1": {"json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"},
		"2026-07-28 v1.6.1": {"http-header-validation"},
	}
)

// failsAroundLegacyServer is what the modern server set fails around the Go SDK's v1.6.1 server:
// only checks that call a tool or prompt which that server lacks. Two scenarios merely warn.
var failsAroundLegacyServer = map[string]shortfall{
	"server-stateless": lacks("test_streaming_elicitation, test_missing_capability, test_logging_tool and test_trigger_*_change",
		"sep-2575-http-server-no-independent-requests-on-stream",
		"sep-2575-missing-capability-http-400",
		"sep-2575-server-no-log-without-loglevel",
		"sep-2575-server-rejects-undeclared-capability",
		"sep-2575-server-sends-prompts-list-changed-on-subscription",
		"sep-2575-server-sends-tools-list-changed-on-subscription"),
	"input-required-result-basic-elicitation":       lacks("test_input_required_result_elicitation", "sep-2322-elicitation-incomplete"),
	"input-required-result-basic-sampling":          lacks("test_input_required_result_sampling", "sep-2322-sampling-incomplete"),
	"input-required-result-basic-list-roots":        lacks("test_input_required_result_list_roots", "sep-2322-list-roots-incomplete"),
	"input-required-result-request-state":           lacks("test_input_required_result_request_state", "sep-2322-request-state-incomplete"),
	"input-required-result-multiple-input-requests": lacks("test_input_required_result_multiple_inputs", "sep-2322-multiple-inputs-incomplete"),
	"input-required-result-multi-round":             lacks("test_input_required_result_multi_round", "sep-2322-multi-round-r1"),
	"input-required-result-missing-input-response":  lacks("test_input_required_result_elicitation", "sep-2322-missing-response-rerequests"),
	"input-required-result-non-tool-request":        lacks("test_input_required_result_prompt", "sep-2322-non-tool-incomplete"),
	"input-required-result-result-type":             lacks("test_input_required_result_elicitation", "sep-2322-result-type-included"),
	"input-required-result-tampered-state":          lacks("test_input_required_result_tampered_state", "sep-2322-reject-tampered-state"),
	"input-required-result-capability-check":        lacks("test_input_required_result_capabilities", "sep-2322-respect-client-capabilities"),
	"input-required-result-ignore-extra-params":     lacks("test_input_required_result_elicitation", "sep-2322-ignore-unexpected-params"),
}

func lacks(what string, checks ...string) shortfall {
	return shortfall{checks, "the server has no " + what}
}

// failsWithOtherDriver is what a revision's client set fails with a driver of the other era.
var failsWithOtherDriver = map[string]shortfall{
	"2026-07-28 request-metadata": {
		[]string{"sep-2575-client-populates-meta", "sep-2575-client-sends-client-info", "sep-2575-http-client-sends-version-header"},
		"the scenario faults any request that is not modern, and connect offers a legacy client's initialize as it is before it translates",
	},
}
