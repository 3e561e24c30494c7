package route

import "strings"

// Shorten bounds text that others wrote, such as a webhook's refusal: what is beyond limit bytes becomes "…". The result is valid UTF-8.
func Shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
