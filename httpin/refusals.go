package httpin

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
)

// A refusalLog explains why a client was turned away, since most clients show only the status.
// It logs each cause once: a client retries, and a web page can send any number of requests.
type refusalLog struct {
	log    *slog.Logger
	logged sync.Map // of causes
}

type refusalLogKey struct{}

func withRefusalLog(ctx context.Context, log *slog.Logger) context.Context {
	return context.WithValue(ctx, refusalLogKey{}, &refusalLog{log: log})
}

// logRefusal logs a refusal, once for each cause. cause must be a constant: what the client sent
// belongs in details, which are key-value pairs as for slog.
func logRefusal(r *http.Request, cause, hint string, details ...any) {
	refusals, found := r.Context().Value(refusalLogKey{}).(*refusalLog)
	if !found {
		return
	}
	if _, repeated := refusals.logged.LoadOrStore(cause, true); !repeated {
		refusals.log.Warn("refused "+cause, append(details, "hint", hint)...)
	}
}
