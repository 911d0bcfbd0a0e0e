package keep

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/framing"
)

// openingLasts is how long after its handshake a client's lists count as part of its opening.
const openingLasts = 10 * time.Second

// A view is what one client has been shown of a server under --lazy. It begins as the stored record
// for that kind of client, and is stored again whenever a process shows it to be out of date.
type view struct {
	records  Records
	key      string          // in records
	discover framing.Message // server/discover in a modern client's name; the zero Message for a legacy client
	version  atomic.Pointer[version]

	checking singleflight.Group
	checked  atomic.Int64 // the id of the process that it was last compared with

	mu           sync.Mutex
	answers      map[string][]framing.Message // as in Record
	saved        time.Time
	ignoresRoots bool
	openedAt     time.Time
	listed       []string // the lists of resources that were already answered in this opening
	refreshing   bool
	changed      map[string]*changedTool
}

// newView returns an empty view for the client whose first request is req.
func newView(records Records, identity string, req framing.Message) *view {
	v := &view{records: records, answers: map[string][]framing.Message{}, changed: map[string]*changedTool{}, openedAt: time.Now()}
	info, revision, capabilities := req.Get("clientInfo"), req.Get("protocolVersion"), req.Get("capabilities")
	if req.IsModern() {
		info, revision, capabilities = req.Meta(framing.MetaClient), req.Meta(framing.MetaVersion), req.Meta(framing.MetaCapabilities)
		v.discover = framing.NewDiscover(info.Clone(), capabilities.Clone()).WithMeta(framing.MetaVersion, revision.Clone())
		capabilities = framing.WithoutTasks(capabilities.Or("{}")) // some clients declare tasks on only some requests
	}
	v.key = string(framing.Array(framing.Quote(identity), info.Get("name").Or("null"), revision.Or("null"), capabilities.Or("{}")).Canonical())
	return v
}

func (v *view) load() {
	record, _ := v.records.Load(v.key)
	v.saved, v.ignoresRoots = record.Saved, record.IgnoresRoots
	for method, texts := range record.Answers {
		if pages := parsePages(texts); pages != nil {
			v.answers[method] = pages
		}
	}
}

// parsePages returns nil if any page is damaged.
func parsePages(texts []string) (pages []framing.Message) {
	for _, text := range texts {
		page, err := framing.Parse(text)
		if err != nil || !page.IsResponse() {
			return nil
		}
		pages = append(pages, page)
	}
	return pages
}

// save stores the view as its record. The caller holds the lock.
func (v *view) save() {
	v.saved, v.refreshing = time.Now(), false
	record := Record{Saved: v.saved, IgnoresRoots: v.ignoresRoots, Answers: map[string][]string{}}
	for method, pages := range v.answers {
		for _, page := range pages {
			record.Answers[method] = append(record.Answers[method], page.WithID("0").String())
		}
	}
	v.records.Save(v.key, record)
}

// keep replaces the answer to a method; with no pages it forgets it.
func (v *view) keep(method string, pages ...framing.Message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	isSame := slices.EqualFunc(v.answers[method], pages, func(a, b framing.Message) bool { return a.Get() == b.Get() })
	v.answers[method] = pages
	if len(pages) == 0 {
		delete(v.answers, method)
	}
	if !isSame || v.isOld() {
		v.save()
	}
}

func (v *view) kept(method string) []framing.Message {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.answers[method]
}

// isOld reports whether the record is due for a refresh. A time far in the future counts too, since it
// comes from a clock that was wrong. The caller holds the lock.
func (v *view) isOld() bool { return time.Since(v.saved).Abs() > refreshAfter }

// claimRefresh reports true once, if the record is due to be compared with the server.
func (v *view) claimRefresh() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	isDue := v.isOld() && !v.refreshing
	v.refreshing = v.refreshing || isDue
	return isDue
}

// answer returns what the server would say to req, if that is known.
func (v *view) answer(req framing.Message) (resp framing.Message, ok bool) {
	if of := v.version.Load(); of == nil || of.Err() != nil {
		return resp, false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	pages := v.answers[req.Method()]
	switch {
	case req.Method() == framing.SetLevel && v.takesLevel(req):
		return framing.NewResult(req.ID(), "{}"), true
	case len(pages) == 0:
		return resp, false
	case slices.Contains(listMethods, req.Method()):
		resp, ok = v.page(req, pages)
	default:
		resp, ok = pages[0], true
	}
	return resp.WithID(req.ID()), ok
}

// takesLevel reports whether the server has said that it would accept this logging/setLevel. It needs the lock.
func (v *view) takesLevel(req framing.Message) bool {
	greeting := v.answers[framing.Initialize]
	return len(greeting) == 1 && greeting[0].Get("capabilities", "logging").IsSet() && framing.Severity(req.Get("level")) >= 0
}

// page returns the page of a list that req asks for. It needs the lock.
func (v *view) page(req framing.Message, pages []framing.Message) (page framing.Message, ok bool) {
	if !isPlainList(req) || !v.mayKeep(req.Method()) {
		return page, false
	}
	next := 0
	if cursor := req.Get("cursor"); cursor.Text() != "" {
		next = 1 + slices.IndexFunc(pages, func(earlier framing.Message) bool { return earlier.Get("nextCursor").Text() == cursor.Text() })
		if next == 0 || next == len(pages) {
			return page, false
		}
	}
	if next == len(pages)-1 && listsResources(req.Method()) {
		v.listed = append(v.listed, req.Method())
	}
	return pages[next], true
}

// isPlainList reports whether req has no parameters but a cursor and _meta. Any other could make its
// list differ from the stored one.
func isPlainList(req framing.Message) bool {
	return req.Get().Or("{}").With("cursor", "").With("_meta", "").Canonical() == "{}"
}

func listsResources(method string) bool {
	return method == framing.ListResources || method == framing.ListTemplates
}

// mayKeep reports whether a list may be answered from the record now, or stored in it. Resources are
// data, which changes, so their lists qualify only during the client's opening, and only once. The
// caller holds the lock.
func (v *view) mayKeep(method string) bool {
	return !listsResources(method) || time.Since(v.openedAt) < openingLasts && !slices.Contains(v.listed, method)
}

// expectsRoots reports whether the next process should be expected to ask for roots. It should, unless
// the last one ran long enough to show that it does not.
func (v *view) expectsRoots() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.answers) > 0 && !v.ignoresRoots
}

func (v *view) noteRoots(asks bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ignoresRoots == asks && len(v.answers) > 0 {
		v.ignoresRoots = !asks
		v.save()
	}
}
