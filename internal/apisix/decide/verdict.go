package decide

// State is how a delivery stands.
type State string

// The states.
const (
	Synced   State = "Synced"
	Conflict State = "Conflict"
	Refused  State = "Refused"
	Invalid  State = "Invalid"
	Failed   State = "Failed"
	Orphaned State = "Orphaned"
)

// Action is what to do.
type Action string

// The actions.
const (
	None   Action = "none"
	Create Action = "create"
	Update Action = "update"
	Adopt  Action = "adopt"
	Delete Action = "delete"
)
