package oauth

import "net/http"

// RedirectsAsRefusals returns network, but with 401 in place of a redirect to a sign-in page that
// also says where the OAuth metadata is. Cloudflare Access answers so. It belongs beneath whatever
// reads a status: a 302 otherwise means that the request may have run.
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
