package check

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"mcp-bridge/httpout/oauth"
)

// Watch wraps network to note whether the server at address refuses requests for their credentials. It
// must be below the sign-in, which turns a 401 into an ordinary error.
func (s *Server) Watch(network http.RoundTripper, address *url.URL) http.RoundTripper {
	return watcher{network, address, s}
}

type watcher struct {
	network http.RoundTripper
	address *url.URL
	server  *Server
}

// RoundTrip keeps only the outcome of the latest request, since a refused one may be repeated with a
// new token.
func (w watcher) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.network.RoundTrip(req)
	toServer := req.URL.Host == w.address.Host && req.URL.Path == w.address.Path
	if toServer && req.Method != http.MethodDelete && req.Context().Err() == nil {
		w.server.refused.Store(err == nil && resp.StatusCode == http.StatusUnauthorized)
	}
	return resp, err
}

// CheckSignIn reports what the server needs from a client, as far as account can find out. account is
// nil if OAuth is off.
func (s *Server) CheckSignIn(ctx context.Context, account *oauth.Transport, answered bool) {
	const giveToken = `give a token as --header 'Authorization: Bearer ${TOKEN}'; that of mcp-bridge serve is printed by "mcp-bridge token"`
	refused := s.refused.Load() // before Describe asks once more
	if !answered && !refused {
		return
	}
	fact, fix := "not looked into, since the flags switch OAuth off", giveToken
	if account != nil {
		needs, err := account.Describe(ctx)
		fact = describeNeeds(needs)
		if err != nil && needs.Required {
			fact = "OAuth, whose metadata cannot be used"
			s.Report.Fail("oauth-metadata", s.Place, err, "correct the server's metadata, or "+giveToken)
		}
		if needs.Issuer != "" {
			fix = `run "mcp-bridge login" with the same URL and flags, then check again`
		}
		if needs.Registration && !needs.MetadataURL {
			s.Report.Add(Warning, "deprecated-registration", s.Place, "the issuer admits new clients only by dynamic registration, which is deprecated",
				"let it take client ID metadata documents, or register a client and give --client-id")
		}
	}
	s.Report.Fact("sign-in", fact)
	if !answered {
		s.Report.Add(Error, "sign-in", s.Place, "the server needs a token, and got none that it takes", fix)
	}
}

func describeNeeds(needs oauth.Needs) string {
	switch {
	case needs.Issuer == "" && needs.Required:
		return "a token; the server publishes no OAuth metadata"
	case needs.Issuer == "":
		return "none needed to list the tools"
	}
	text := "OAuth with " + needs.Issuer
	if len(needs.Scopes) > 0 {
		text += ", scope " + strings.Join(needs.Scopes, " ")
	}
	if !needs.Required {
		text += "; not for every request"
	}
	return text
}
