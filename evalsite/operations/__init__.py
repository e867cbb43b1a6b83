"""What an operator needs: backups, retention, a health report, metrics and trace links."""
