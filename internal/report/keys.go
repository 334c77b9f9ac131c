package report

// Keyring holds the fingerprints of a process's keys, as `keys list` prints them.
type Keyring struct {
	Current  string `json:"current"`            // It sends with this.
	Next     string `json:"next,omitempty"`     // It accepts this after `keys add`.
	Previous string `json:"previous,omitempty"` // It accepts this after `keys use`.
}

// Keys is what one process holds. A key that its role does not need is zero.
type Keys struct {
	Data    Keyring `json:"data,omitzero"`
	Control Keyring `json:"control,omitzero"`
}

// A Fleet is the running terminals that have the same release and keys.
type Fleet struct {
	Version string   `json:"version"`
	Keys    Keyring  `json:"keys"`
	Issued  bool     `json:"issued"` // Each has a key of its own, which comes from Keys.Current.
	Count   int      `json:"count"`  // It counts names, not processes.
	Names   []string `json:"names"`  // These are the first few.
}

// Process is the release and keys of the upstream.
type Process struct {
	Version string  `json:"version,omitempty"`
	Keys    Keyring `json:"keys,omitzero"`
}

// A Rotation is how far the change of one key has come. Its lists name processes,
// such as "node a", "upstream" and "terminal desk-7".
type Rotation struct {
	Key          string   `json:"key"` // It is "data" or "control".
	Old          string   `json:"old"`
	New          string   `json:"new"`
	LackingNew   []string `json:"lacking_new"`
	SendingOld   []string `json:"sending_old"`
	ToReissue    []string `json:"to_reissue"` // These terminals' own keys come from the old one.
	AcceptingOld []string `json:"accepting_old"`
	Unheard      []string `json:"unheard"`
	// Next is the step that is safe now, "use" or "retire", or empty for none.
	Next string `json:"next"`
}
