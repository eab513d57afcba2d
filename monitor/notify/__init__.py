"""Pages people. It reads the alerts topic like any other consumer, so that a slow pager never stalls scoring.

alerts topic -> service -> ledger (who is owed what) -> one courier for each receiver
"""

import threading

from monitor.config import Config
from monitor.notify.sender import Sender
from monitor.notify.service import Notifier


def start(config: Config, stop: threading.Event) -> threading.Thread:
    """Runs until `stop` is set. Join the thread after that, so that what was delivered is on record."""
    senders = [Sender(name, receiver) for name, receiver in config.notify.receivers.items()]
    service = Notifier(config, senders, stop)
    thread = threading.Thread(target=service.run, name="notify", daemon=True)
    thread.start()
    return thread
