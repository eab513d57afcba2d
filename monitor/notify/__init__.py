"""Pages people. The daemon's notifier stage feeds it from the alerts topic, so a slow pager never stalls scoring.

events -> ledger (who is owed what) -> dispatch -> one sender for each receiver
"""
