package manifest

import "context"

// Learned returns what SaveLearned has stored, by subject.
func (c *Catalog) Learned(ctx context.Context) (map[string]string, error) {
	learned := map[string]string{}
	return learned, c.transact(ctx, func(tx *transaction) {
		var subject, content string
		tx.each("SELECT subject, content FROM learned", func() error {
			learned[subject] = content
			return nil
		}, &subject, &content)
	})
}

// SaveLearned stores what has been learned on some subjects. No answer depends on it.
func (c *Catalog) SaveLearned(ctx context.Context, learned map[string]string) error {
	return c.transact(ctx, func(tx *transaction) {
		for subject, content := range learned {
			tx.exec("INSERT INTO learned VALUES ($1, $2) ON CONFLICT (subject) DO UPDATE SET content = "+
				"excluded.content", subject, content)
		}
	})
}
