"""The models of a cohort's retention. Each is a field of `Models`."""

from touchline.retention.models.article import FromMetrics
from touchline.retention.models.last_week import LastWeek
from touchline.retention.models.network import Network
from touchline.retention.models.trees import Trees
from touchline.retention.models.user import UserLevel
from touchline.saved import Saved


class Models(Saved):
    cart: FromMetrics[Trees] = FromMetrics[Trees](blank=Trees(trees=1, leaves=16, learning_rate=1))
    gbdt: FromMetrics[Trees] = FromMetrics[Trees](
        blank=Trees(trees=60, leaves=8, learning_rate=0.1)
    )
    nn: FromMetrics[Network] = FromMetrics[Network](blank=Network())
    last_week: LastWeek = LastWeek()
    user: UserLevel = UserLevel()
