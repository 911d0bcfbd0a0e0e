package oauth

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"
)

const formType = "application/x-www-form-urlencoded"

// The ways for a client to send its secret (RFC 6749 §2.3.1). The last is not standard: the Python SDK
// wants the id in the form as well as in the header, while Notion refuses that.
const (
	secretBasic       = "client_secret_basic"
	secretPost        = "client_secret_post"
	secretBasicWithID = "client_secret_basic+client_id"
)

// post sends a request to an issuer. A refusal is an *issuerError.
func (t *Transport) post(ctx context.Context, endpoint string, h http.Header, body string) (fields, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = h
	status, answer, err := fetch(t.client, req)
	if err != nil {
		return nil, err
	}
	// GitHub and Slack refuse with status 200.
	if code := answer.text("error"); status/100 != 2 || code != "" {
		return nil, &issuerError{status: status, code: code, description: answer.text("error_description")}
	}
	return answer, nil
}

// postAs posts the fields of form that have a value, as client c.
func (t *Transport) postAs(ctx context.Context, c client, endpoint string, form url.Values) (fields, error) {
	secret, err := t.cfg.secretFor(&c)
	if err != nil {
		return nil, err
	}
	req := http.Request{Header: http.Header{"Content-Type": {formType}}}
	sent := maps.Clone(form)
	maps.DeleteFunc(sent, func(name string, _ []string) bool { return form.Get(name) == "" })
	switch {
	case secret == "":
		sent.Set("client_id", c.ID)
	case c.AuthMethod == secretPost:
		sent.Set("client_id", c.ID)
		sent.Set("client_secret", secret)
	case c.AuthMethod == secretBasicWithID:
		sent.Set("client_id", c.ID)
		fallthrough
	default:
		req.SetBasicAuth(escapeForBasic(c.ID), escapeForBasic(secret))
	}
	return t.post(ctx, endpoint, req.Header, sent.Encode())
}

// escapeForBasic form-encodes s, but writes a space as %20, which the Python SDK can read too.
func escapeForBasic(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// postTryingMethods is like postAs, but tries each way to send the client's secret: metadata lists an
// issuer's methods, but not which one a client has. It records in c the method that the issuer
// accepts. The failed tries do not use up an authorization code, since an issuer checks the client
// before it looks at the code.
func (t *Transport) postTryingMethods(ctx context.Context, c *client, endpoint string, form url.Values) (fields, error) {
	if secret, _ := t.cfg.secretFor(c); secret == "" { // postAs reports the error
		return t.postAs(ctx, *c, endpoint, form)
	}
	var firstErr error
	for _, method := range union([]string{c.AuthMethod}, []string{secretPost, secretBasic, secretBasicWithID}) {
		trial := *c
		trial.AuthMethod = method
		answer, err := t.postAs(ctx, trial, endpoint, form)
		if !refusesClient(err) && errorCode(err) != "invalid_request" {
			*c = trial
			return answer, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

// requestFirstToken fills g with tokens, by the grant that form names.
func (t *Transport) requestFirstToken(ctx context.Context, g *grant, form url.Values) error {
	form.Set("resource", g.Resource)
	answer, err := t.postTryingMethods(ctx, &g.Client, g.TokenEndpoint, form)
	if err != nil {
		return err
	}
	return g.accept(answer)
}
