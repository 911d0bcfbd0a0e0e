package oauth

import "net/http"

// RedirectsAsRefusals wraps network so that a redirect to a sign-in page becomes a 401, if the
// redirect also says where the OAuth metadata is. Cloudflare Access answers that way. The wrapper must
// be below everything that reads a status, since a 302 otherwise means that the request may have run.
func RedirectsAsRefusals(network http.RoundTripper) http.RoundTripper {
	return redirectsAsRefusals{network}
}

type redirectsAsRefusals struct{ network http.RoundTripper }

func (r redirectsAsRefusals) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := r.network.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	leadsToPage := resp.StatusCode == http.StatusFound || resp.StatusCode == http.StatusSeeOther
	if leadsToPage && parseChallenge(resp.Header).metadataURL != "" {
		resp.StatusCode, resp.Status = http.StatusUnauthorized, "401 Unauthorized"
	}
	return resp, nil
}
